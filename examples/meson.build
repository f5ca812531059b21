demo = executable('demo', 'demo.cpp', implicit_include_directories: false, dependencies: common_dep)
staged = executable('staged', 'staged.cpp', dependencies: [common_dep, dependency('threads')])
training = executable('training', 'training.cpp', implicit_include_directories: false, dependencies: common_dep)
quick_start = executable('quick_start', 'quick_start.cpp', dependencies: winopool_dep, build_by_default: false)

if host_machine.cpu_family() == 'x86_64' and host_machine.system() == 'linux'
  subdir('dispatch')
endif

json = dependency('nlohmann_json', version: '>=3.9', include_type: 'system')

program_interface = static_library(
  'interface',
  'program/flags.cpp',
  'program/summary.cpp',
  include_directories: root,
  implicit_include_directories: false,
  dependencies: [cli11, json],
  override_options: unoptimised,
)

program = executable(
  'winopool',
  'program/main.cpp',
  'program/arguments.cpp',
  'program/conv.cpp',
  'program/pool.cpp',
  implicit_include_directories: false,
  dependencies: common_dep,
  link_with: program_interface,
)
