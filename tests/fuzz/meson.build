# libFuzzer targets for the file readers, which need Clang. `tools/dev fuzz` builds and runs them.
sanitize = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']

foreach name, reader : {'npy': [], 'safetensors': files('../../examples/resnet/safetensors.cpp')}
  executable(
    name,
    name + '.cpp',
    reader,
    include_directories: root,
    implicit_include_directories: false,
    dependencies: [winopool_dep, json],
    cpp_args: sanitize + ['-D_GLIBCXX_ASSERTIONS', '-gline-tables-only'],
    link_args: sanitize,
    override_options: ['optimization=1', 'b_ndebug=false'],
    build_by_default: false,
  )
endforeach
