common_dependencies = [winopool_dep, openmp, dependency('threads')]

# Every element type and layout of both operators, compiled once.
operators = static_library(
  'operators',
  'conv.cpp',
  'pool.cpp',
  'threads.cpp',
  include_directories: '../..',
  implicit_include_directories: false,
  dependencies: common_dependencies,
  override_options: ['unity=off'],
)

# Files outside the library include each other by their path from the project's root.
root = include_directories('../..')
common_dep = declare_dependency(
  link_with: operators,
  include_directories: root,
  dependencies: common_dependencies,
)
