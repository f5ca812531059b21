// Reading whole files, and writing them so that a failure leaves what was there before.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace program {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Errors do not name the file.
inline std::string read_file(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  std::string bytes;
  char block[1 << 16];
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
    bytes.append(block, std::fread(block, 1, sizeof block, file.get()));
  if (!file || std::ferror(file.get()) != 0) throw std::system_error(errno, std::generic_category());
  return bytes;
}

/// Takes the successive pieces of a file.
using Sink = std::function<void(std::string_view)>;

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
    add(path, [&](const Sink& sink) { sink(bytes); });
  }

  void add(const std::string& path, const std::function<void(const Sink&)>& write) {
    const std::filesystem::path target = std::filesystem::weakly_canonical(path);
    if (exists(target) && !is_regular_file(target))
      throw std::runtime_error("cannot write " + path + ": it is not a regular file");
    const std::string temporary = target.string() + ".tmp" + std::to_string(getpid());
    const auto require = [&](bool succeeded) {
      if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
    };
    File file(std::fopen(temporary.c_str(), "wbx"), std::fclose);
    require(file != nullptr);
    staged_.push_back({temporary, target});
    write([&](std::string_view piece) {
      require(std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
    });
    require(std::fclose(file.release()) == 0);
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
