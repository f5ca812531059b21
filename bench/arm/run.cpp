// Runs one layer once, between the two marks that count_blocks.c looks for, and prints its plan. The operands
// and the output are files of raw f32, since QEMU would be slow to make random numbers.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "bench/arm/subject.hpp"

namespace {

namespace fs = std::filesystem;

std::vector<float> read_floats(const fs::path& path) {
  std::vector<float> values(fs::file_size(path) / sizeof(float));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(values.data()), std::ssize(values) * std::streamsize{sizeof(float)});
  return values;
}

void write_floats(const fs::path& path, const std::vector<float>& values) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.write(reinterpret_cast<const char*>(values.data()),
             std::ssize(values) * std::streamsize{sizeof(float)});
}

void mark() { getppid(); }

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 7)
    throw std::invalid_argument(
        "the arguments are CSV LAYER LAYOUT DTYPE forward|f16-arithmetic|training FOLDER");
  bench::Settings settings;
  settings.layers = argv[1];
  settings.names = {argv[2]};
  settings.layout = argv[3];
  settings.dtype = argv[4];
  settings.f16_arithmetic = std::string_view(argv[5]) == "f16-arithmetic";
  settings.training = std::string_view(argv[5]) == "training";
  const fs::path folder = argv[6];

  const bench::Operands operands{read_floats(folder / "input"), read_floats(folder / "weights"),
                                 read_floats(folder / "bias"), read_floats(folder / "gradient")};
  const bench::Contender contender = bench::subject(bench::read_layers(settings).front(), operands, settings);
  mark();
  contender.run();
  mark();
  write_floats(folder / "output", contender.output());
  std::cout << contender.plan << '\n';
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 1;
}
