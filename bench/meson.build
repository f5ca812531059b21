onednn = cpp.find_library(
  'dnnl',
  has_headers: ['oneapi/dnnl/dnnl.hpp'],
  required: get_option('onednn').require(openmp.found(), error_message: 'its threads are set through OpenMP'),
)
summary('oneDNN in the benchmark', onednn.found(), bool_yn: true)

# Debian's libfccp-dev has no pkg-config file. If it is missing and cannot be fetched, all that needs it is left out.
if cpp.has_header('libfccp/csv.h')
  csv = declare_dependency()
else
  csv = dependency('fccp', required: false, allow_fallback: true, disabler: true)
endif
summary('The benchmarks and the tests of the programs, which need libfccp-dev', csv.found(), bool_yn: true)

bench_settings = static_library(
  'settings',
  'settings.cpp',
  include_directories: root,
  dependencies: cli11,
  override_options: unoptimised,
)

bench = executable(
  'bench',
  'main.cpp',
  'layer.cpp',
  'measure.cpp',
  'our_conv.cpp',
  'our_pool.cpp',
  'report.cpp',
  'stream.cpp',
  'unfused.cpp',
  onednn.found() ? ['onednn.cpp', 'onednn_training.cpp'] : 'no_onednn.cpp',
  dependencies: [common_dep, csv, onednn],
  link_with: bench_settings,
)

# What the network benchmark does before and after the timed runs.
network_setup = static_library(
  'network_setup',
  'network/buffers.cpp',
  'network/graph.cpp',
  'network/profile.cpp',
  'network/settings.cpp',
  dependencies: [common_dep, cli11, csv],
  override_options: unoptimised + ['unity=off'],
)

network = executable(
  'network',
  'network/main.cpp',
  'network/runner.cpp',
  'network/weights.cpp',
  dependencies: common_dep,
  link_with: network_setup,
)

executable('accuracy', 'accuracy.cpp', dependencies: common_dep)

if opencl.found()
  executable(
    'opencl',
    'opencl.cpp',
    objects: bench.extract_objects('layer.cpp'),
    dependencies: [common_dep, opencl],
    override_options: unoptimised,
  )
endif
