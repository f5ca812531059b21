// No call touches a byte outside its buffers, or depends on their alignment or on what they held.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/stress/operations.hpp"
#include "tests/support/catch.hpp"

namespace {

/// Bytes of all ones, which are NaN in every type, that start or end at a page that faults.
class Guarded {
 public:
  Guarded(std::size_t bytes, bool at_end) : room_((bytes / page_ + 1) * page_) {
    start_ = static_cast<std::byte*>(
        mmap(nullptr, room_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    REQUIRE(mprotect(start_ + page_, room_, PROT_READ | PROT_WRITE) == 0);
    std::memset(start_ + page_, 0xff, room_);
    bytes_ = {start_ + page_ + (at_end ? room_ - bytes : 0), bytes};
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(start_, room_ + 2 * page_); }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }
  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(bytes_.data());
  }

 private:
  std::size_t page_ = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t room_;
  std::byte* start_;
  std::span<std::byte> bytes_;
};

}  // namespace

TEMPLATE_TEST_CASE("guard pages, odd alignment and stale NaNs change nothing", "[memory]", ALL_FORMATS) {
  using T = typename TestType::Element;
  test::Random random(1);
  test::BackwardsPool pool{3};
  for (const wp::Shape& shape : {wp::Shape{1, 3, {9, 37}}, {2, 19, {7, 7}}, {1, 32, {8, 17}}}) {
    for (const auto& operation : test::operations<T, TestType::layout>(shape)) {
      INFO(to_string(shape) << ": " << operation.name);
      const auto x = random.tensor<T, TestType::layout>(operation.input);
      const auto expected = operation(x);
      for (const bool at_end : {false, true}) {
        const Guarded input(static_cast<std::size_t>(x.size()) * sizeof(T), at_end);
        const Guarded output(static_cast<std::size_t>(expected.size()) * sizeof(T), at_end);
        const Guarded workspace(operation.workspace_bytes(pool.count) + 1, at_end);
        std::copy(x.begin(), x.end(), input.as<T>());
        operation.run({input.as<T>(), x.shape()}, {output.as<T>(), expected.shape()}, pool,
                      workspace.bytes());
        CHECK(std::memcmp(output.as<T>(), expected.data(), output.bytes().size()) == 0);
      }
    }
  }
}
