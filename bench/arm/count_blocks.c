// A QEMU plugin that counts how often each block of code runs between two calls of getppid(), which serve as
// marks. It writes "executions address hex-bytes" for each to the file that its argument `out` names.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Debian ships no qemu-plugin.h. This is what is used of version 1 of the interface, which QEMU 7.2 has.
struct tb;
struct insn;
typedef void OnSyscall(uint64_t id, unsigned cpu, int64_t number, int64_t result);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, struct tb*));
void qemu_plugin_register_vcpu_tb_exec_inline(struct tb*, int operation, void* counter, uint64_t amount);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, OnSyscall* callback);
size_t qemu_plugin_tb_n_insns(const struct tb*);
uint64_t qemu_plugin_tb_vaddr(const struct tb*);
struct insn* qemu_plugin_tb_get_insn(const struct tb*, size_t index);
const void* qemu_plugin_insn_data(const struct insn*);
int qemu_plugin_version = 1;

enum { inline_add = 0, aarch64_getppid = 173, instruction_bytes = 4 };

struct Block {
  struct Block* next;
  uint64_t executions;
  uint64_t address;
  size_t size;
  unsigned char code[];
};

static struct Block* blocks;
static FILE* out;
static int marks;

static void on_translation(uint64_t id, struct tb* tb) {
  const size_t count = qemu_plugin_tb_n_insns(tb);
  struct Block* block = malloc(sizeof *block + count * instruction_bytes);
  *block =
      (struct Block){.next = blocks, .address = qemu_plugin_tb_vaddr(tb), .size = count * instruction_bytes};
  for (size_t i = 0; i < count; ++i)
    memcpy(block->code + i * instruction_bytes, qemu_plugin_insn_data(qemu_plugin_tb_get_insn(tb, i)),
           instruction_bytes);
  blocks = block;
  qemu_plugin_register_vcpu_tb_exec_inline(tb, inline_add, &block->executions, 1);
}

static void write_block(const struct Block* block) {
  fprintf(out, "%" PRIu64 " %" PRIu64 " ", block->executions, block->address);
  for (size_t i = 0; i < block->size; ++i) fprintf(out, "%02x", block->code[i]);
  fputc('\n', out);
}

static void on_syscall(uint64_t id, unsigned cpu, int64_t number, int64_t result) {
  if (number != aarch64_getppid) return;
  const int is_closing = ++marks % 2 == 0;
  for (struct Block* block = blocks; block; block = block->next) {
    if (is_closing && block->executions > 0) write_block(block);
    block->executions = 0;
  }
  fflush(out);
}

int qemu_plugin_install(uint64_t id, const void* info, int argc, char** argv) {
  if (argc != 1 || strncmp(argv[0], "out=", 4) != 0) return 1;
  out = fopen(argv[0] + 4, "w");
  if (!out) return 1;
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, on_syscall);
  return 0;
}
