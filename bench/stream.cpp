// Contenders that only move memory, as floors for pooling and for set-up.
#include <cstdint>
#include <cstring>
#include <memory>
#include <xsimd/xsimd.hpp>

#include "bench/contender.hpp"
#include "tools/common/threads.hpp"
#include "winopool/detail/memory.hpp"

namespace bench {
namespace {

using Vector = xsimd::batch<std::uint32_t>;

/// Vectors read or written in one step. Four independent chains keep the load ports busy.
constexpr wp::Index step = 4;

/// Memory in whole steps, which has been touched so that it is really there.
class Region {
 public:
  explicit Region(wp::Index bytes)
      : steps_(wp::detail::ceil_div(bytes, step_bytes)), buffer_(steps_ * step_bytes) {
    std::memset(buffer_.data(), 1, static_cast<std::size_t>(steps_ * step_bytes));
  }

  [[nodiscard]] wp::Index steps() const { return steps_; }
  [[nodiscard]] std::uint32_t* at(wp::Index i) const {
    return reinterpret_cast<std::uint32_t*>(buffer_.data() + i * step_bytes);
  }

 private:
  static constexpr wp::Index step_bytes = step * wp::Index{sizeof(Vector)};

  wp::Index steps_;
  wp::detail::Buffer buffer_;
};

/// Alternates reads and writes in proportion, as a pooling does. Every write depends on all reads before it.
/// The input is read as two halves at once, since one prefetch stream does not use all of the bandwidth.
void move(const std::uint32_t* in, wp::Index reads, std::uint32_t* out, wp::Index writes) {
  constexpr wp::Index lanes = Vector::size;
  const wp::Index half = reads * step * lanes / 2;
  Vector sums[step] = {0U, 0U, 0U, 0U};
  wp::Index credit = 0;
  for (wp::Index write = 0; write < writes; ++write, out += step * lanes) {
    for (credit += reads; credit >= writes; credit -= writes, in += step * lanes / 2) {
#pragma GCC unroll 4
      for (wp::Index i = 0; i < step; ++i) sums[i] += Vector::load_aligned(in + i / 2 * half + i % 2 * lanes);
    }
#pragma GCC unroll 4
    for (wp::Index i = 0; i < step; ++i) sums[i].store_aligned(out + i * lanes);
  }
}

}  // namespace

Contender stream(const Layer& layer, const Settings& settings) {
  const wp::Index element_bytes = settings.dtype == "f32" ? 4 : 2;
  const auto in = std::make_shared<Region>(layer.input.size() * element_bytes);
  const auto out = std::make_shared<Region>(layer.output.size() * element_bytes);
  const wp::Index workers = std::min<wp::Index>(settings.threads, out->steps());
  return {"stream", [in, out, workers, executor = tools::executor(settings.threads)] {
            executor.run(workers, [&](int worker) {
              const wp::Range reads = wp::detail::share(in->steps(), workers, worker);
              const wp::Range writes = wp::detail::share(out->steps(), workers, worker);
              move(in->at(reads.begin), reads.size(), out->at(writes.begin), writes.size());
            });
          }};
}

Contender fresh_copy(std::size_t bytes) {
  return {"memcpy", [source = std::vector<std::byte>(bytes, std::byte{1})] {
            const auto copy = std::make_unique_for_overwrite<std::byte[]>(source.size());
            std::memcpy(copy.get(), source.data(), source.size());
            asm volatile("" : : "r"(copy.get()) : "memory");  // or the compiler would drop the copy
          }};
}

}  // namespace bench
