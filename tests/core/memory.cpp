// What a tensor's storage asks of the system.
#include <fstream>
#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/support/data.hpp"

#ifdef __linux__
TEST_CASE("huge-page advice stops within a tensor", "[core]") {
  const wp::Tensor<float, wp::nchw> tensor({1, 2304, 256}, 1);
  const auto first = reinterpret_cast<std::uintptr_t>(tensor.begin());
  // Advice splits a mapping, and shows as the flag "hg". A system without huge pages takes none.
  std::uintptr_t advised = 0;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::ifstream mappings("/proc/self/smaps");
  for (std::string line; std::getline(mappings, line);) {
    char dash = 0;
    if (line.find('-') < line.find(' ')) std::istringstream(line) >> std::hex >> begin >> dash >> end;
    if (line.starts_with("VmFlags") && test::mentions(line, " hg") && begin <= first && first < end)
      advised = end - first;
  }
  CHECK(advised <= 2304 * 1024);
}
#endif
