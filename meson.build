project(
  'winopool',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  license_files: 'LICENSE',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'b_ndebug=true', 'warning_level=3'],
)

eigen = dependency('eigen3', version: '>=3.4', include_type: 'system')
xsimd = dependency('xsimd', version: '>=13', include_type: 'system')

winopool_dep = declare_dependency(
  include_directories: include_directories('include', is_system: meson.is_subproject()),
  dependencies: [eigen, xsimd],
)
meson.override_dependency('winopool', winopool_dep)

if meson.is_subproject()
  subdir_done()
endif

install_subdir('include', install_dir: get_option('includedir'), strip_directory: true)
install_data('LICENSE', install_dir: get_option('datadir') / 'licenses' / 'winopool')
import('pkgconfig').generate(
  name: 'winopool',
  description: 'Winograd convolution and pooling for CPUs',
  requires: ['eigen3 >= 3.4', 'xsimd >= 13'],
  install_dir: get_option('datadir') / 'pkgconfig',
)
subdir('cmake')

if not (get_option('tests') or get_option('examples') or get_option('bench'))
  subdir_done()
endif

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-Wconversion', language: 'cpp')

march = get_option('march')
if march == 'native' and meson.is_cross_build()
  march = ''
endif
if march == 'native' and host_machine.cpu_family() == 'aarch64'
  add_project_arguments('-mcpu=native', language: 'cpp')
elif march != ''
  add_project_arguments('-march=' + march, language: 'cpp')
endif

openmp = dependency('openmp', required: get_option('openmp'))
summary('Threads', openmp.found() ? 'OpenMP' : 'Eigen::ThreadPool')
opencl = cpp.find_library(
  'OpenCL',
  has_headers: 'CL/opencl.hpp',
  required: get_option('opencl').disable_auto_if(meson.is_cross_build()),
)
if get_option('examples') or get_option('bench')
  cli11 = dependency('CLI11', version: '>=2.1', include_type: 'system')
endif

# For files that parse flags or drive tests, where compile time matters and run time does not.
unoptimised = ['optimization=0']

subdir('tools/common')
foreach part : ['examples', 'bench', 'tests']
  if get_option(part)
    subdir(part)
  endif
endforeach
if meson.is_cross_build()
  subdir('bench/arm')
endif
