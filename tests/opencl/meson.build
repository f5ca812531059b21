# These need a device as well as the library, so they run only on request.
if not get_option('opencl').enabled()
  subdir_done()
endif

# The bindings' settings must agree within a program, so the calls are tested in two.
foreach name, build : {
  'opencl': {'sources': ['forward.cpp', 'calls.cpp'], 'defines': []},
  'opencl_exceptions': {
    'sources': ['calls.cpp'],
    'defines': ['-DCL_HPP_ENABLE_EXCEPTIONS', '-DCL_HPP_TARGET_OPENCL_VERSION=300'],
  },
}
  suite = executable(
    name + '_tests',
    build['sources'],
    cpp_args: build['defines'],
    include_directories: '..',
    dependencies: [common_dep, catch2, opencl],
    link_with: catch2_main,
    override_options: unoptimised,
  )
  test(name, suite, timeout: 600)
endforeach
