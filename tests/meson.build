# One program per folder. A new test file goes in its folder's list.
suites = {
  'core': ['core/convert.cpp', 'core/memory.cpp', 'core/views.cpp'],
  'conv': [
    'conv/extremes.cpp',
    'conv/geometry.cpp',
    'conv/gradient_data.cpp',
    'conv/guard.cpp',
    'conv/input_ops.cpp',
    'conv/kernels.cpp',
    'conv/narrow.cpp',
    'conv/odd_shapes.cpp',
    'conv/padding_modes.cpp',
    'conv/post_ops.cpp',
    'conv/refusals.cpp',
    'conv/skipping.cpp',
    'conv/stages.cpp',
    'conv/streaming.cpp',
    'conv/strided.cpp',
    'conv/training.cpp',
    'conv/transposed.cpp',
    'conv/weights.cpp',
    'conv/wild_pixels.cpp',
  ],
  # Apart, because it replaces operator new.
  'allocation': ['stress/allocation.cpp'],
  'stress': [
    'stress/extremes_pool.cpp',
    'stress/float_mode.cpp',
    'stress/large.cpp',
    'stress/memory.cpp',
    'stress/threads.cpp',
  ],
  'pool': ['pool/forward.cpp', 'pool/means.cpp', 'pool/rules.cpp', 'pool/training.cpp'],
}

# Debian's header-only Catch2 2 serves cross builds, for which Catch2 3 would have to be compiled.
catch2 = dependency('catch2', version: '>=2.13', include_type: 'system', default_options: ['tests=false'])

catch2_main = static_library('main', 'support/main.cpp', dependencies: catch2, override_options: unoptimised)

sve_bits = cpp.get_define('__ARM_FEATURE_SVE_BITS')

foreach name, sources : suites
  suite = executable(
    name + '_tests',
    sources,
    dependencies: [common_dep, catch2],
    link_with: catch2_main,
    # The operators come optimised from common_dep. This level keeps the references quick under QEMU.
    # One translation unit, because most of a test file's compile time goes on its includes.
    override_options: ['optimization=1', 'unity=on', 'unity_size=100'],
  )
  test(name, suite, timeout: 1200)
  if name == 'core' and meson.is_cross_build() and sve_bits not in ['', '0']
    test('other-sve-width', find_program('core/other_sve_width.sh'), args: [suite, sve_bits])
  endif
endforeach

subdir('opencl')

if cpp.get_id() == 'clang' and get_option('examples')
  subdir('fuzz')
endif

if meson.is_cross_build() or not (get_option('examples') and get_option('bench'))
  subdir_done()
endif

test('demo', demo)
test('staged', staged)
test('training', training)

python = import('python').find_installation('python3', modules: ['numpy', 'PIL', 'pytest'], required: false)
summary('Tests of the programs, which need NumPy, Pillow and pytest', python.found(), bool_yn: true)
if python.found()
  test(
    'program',
    python,
    args: ['-B', '-m', 'pytest', '-q', '-p', 'no:cacheprovider', meson.current_source_dir() / 'program'],
    env: {
      'WINOPOOL': program.full_path(),
      'BENCH': bench.full_path(),
      'NETWORK': network.full_path(),
      'WITH_OPENCL': opencl.found().to_string(),
      'TEST_OPENCL': get_option('opencl').enabled().to_string(),
      'RESNET': has_resnet ? resnet.full_path() : '',
    },
    depends: [program, bench, network] + (has_resnet ? [resnet] : []),
    timeout: 1200,
  )
endif
