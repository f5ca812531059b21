// Reading whole files, and writing them so that a failure leaves what was there before.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

namespace program {

/// Errors do not name the file.
inline std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  char block[1 << 16];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
    bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
  if (!file || std::ferror(file.get()) != 0) throw std::system_error(errno, std::generic_category());
  return bytes;
}

/// The files of one run. Each goes to a temporary name beside its own, until `commit` renames them all.
class Outputs {
 public:
  Outputs() = default;
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs() {
    for (const Staged& file : staged_) std::remove(file.temporary.c_str());
  }

  void add(const std::string& path, const std::string& bytes) {
    const std::filesystem::path target = std::filesystem::weakly_canonical(path);
    if (exists(target) && !is_regular_file(target))
      throw std::runtime_error("cannot write " + path + ": it is not a regular file");
    const std::string temporary = target.string() + ".tmp" + std::to_string(getpid());
    std::FILE* file = std::fopen(temporary.c_str(), "wbx");
    if (file != nullptr) {
      staged_.push_back({temporary, target});
      const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
      if (std::fclose(file) == 0 && written) return;
    }
    throw std::system_error(errno, std::generic_category(), "cannot write " + path);
  }

  void commit() {
    for (; !staged_.empty(); staged_.pop_back())
      std::filesystem::rename(staged_.back().temporary, staged_.back().target);
  }

 private:
  struct Staged {
    std::string temporary;
    std::filesystem::path target;
  };

  std::vector<Staged> staged_;
};

}  // namespace program
