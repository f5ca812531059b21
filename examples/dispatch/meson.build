# Built on request, as the target `examples/dispatch/dispatch`, since it compiles Conv three times.
layers = []
foreach level : ['x86-64', 'x86-64-v3', 'x86-64-v4']
  layers += shared_module(
    'layer-' + level,
    'layer.cpp',
    cpp_args: '-march=' + level,
    gnu_symbol_visibility: 'inlineshidden',
    dependencies: winopool_dep,
    build_by_default: false,
  )
endforeach

executable(
  'dispatch',
  'main.cpp',
  cpp_args: '-march=x86-64',
  dependencies: dependency('dl'),
  link_depends: layers,
  build_rpath: '$ORIGIN',
  build_by_default: false,
)
