demo = executable('demo', 'demo.cpp', implicit_include_directories: false, dependencies: common_dep)
staged = executable('staged', 'staged.cpp', dependencies: common_dep)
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

summary('--device opencl', opencl.found(), bool_yn: true)

program = executable(
  'winopool',
  'program/main.cpp',
  'program/arguments.cpp',
  'program/conv.cpp',
  'program/pool.cpp',
  'program/source.cpp',
  opencl.found() ? 'program/opencl.cpp' : 'program/no_opencl.cpp',
  implicit_include_directories: false,
  dependencies: [common_dep, opencl],
  link_with: program_interface,
)

# The ResNet example reads photos through stb and libexif, and is left out without them.
stb = cpp.find_library('stb', has_headers: ['stb/stb_image.h', 'stb/stb_image_resize.h'], required: false)
exif = cpp.find_library('exif', has_headers: 'libexif/exif-data.h', required: false)
has_resnet = stb.found() and exif.found()
summary('The ResNet example, which needs stb and libexif', has_resnet, bool_yn: true)
if has_resnet
  resnet_interface = static_library(
    'resnet_interface',
    'resnet/flags.cpp',
    include_directories: root,
    implicit_include_directories: false,
    dependencies: cli11,
    override_options: unoptimised,
  )
  resnet = executable(
    'resnet',
    'resnet/main.cpp',
    'resnet/photo.cpp',
    'resnet/safetensors.cpp',
    implicit_include_directories: false,
    dependencies: [common_dep, json, stb, exif],
    link_with: resnet_interface,
    # The operators come optimised from common_dep.
    override_options: ['optimization=1'],
  )
endif
