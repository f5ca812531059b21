# The programs that `tools/dev arm-model` runs under QEMU.
runner = {
  'build_by_default': false,
  'link_args': ['-Wl,-z,now'],  # or the counted call would pay for binding symbols
}
run = static_library('run', 'run.cpp', '../layer.cpp', dependencies: common_dep, build_by_default: false)

executable(
  'run_winopool',
  'with_winopool.cpp',
  '../our_conv.cpp',
  '../our_pool.cpp',
  dependencies: common_dep,
  link_with: run,
  override_options: ['optimization=1'],
  kwargs: runner,
)

if get_option('acl') != ''
  acl = declare_dependency(
    compile_args: ['-isystem', get_option('acl') / 'include/aarch64-linux-gnu'],
    dependencies: [
      cpp.find_library('arm_compute', dirs: get_option('acl') / 'lib/aarch64-linux-gnu'),
      cpp.find_library('arm_compute_core', dirs: get_option('acl') / 'lib/aarch64-linux-gnu'),
    ],
  )
  executable(
    'run_acl',
    'with_acl.cpp',
    include_directories: root,
    dependencies: [winopool_dep, acl],
    link_with: run,
    override_options: ['optimization=1'],
    kwargs: runner,
  )
endif
