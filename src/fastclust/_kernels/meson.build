# Each family directory lists its `plain` modules, built once, and its `vector` modules, which are
# translated once and compiled for every instruction set into the directory named after it.
families = [
  'core', 'neighbors', 'kmeans', 'bisecting', 'fuzzy', 'pairwise', 'linkage', 'trees', 'spectral',
]

target_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mbmi']
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']
  target_flags += {
    'avx2': avx2 + ['-DVEC_BYTES=32'],
    'avx512': avx2 + ['-DVEC_BYTES=64'] + (get_option('emulate_avx512') ? [] : avx512),
  }
endif

built = configuration_data()
foreach target : ['baseline', 'avx2', 'avx512']
  built.set10('BUILT_' + target.to_upper(), target in target_flags and target in get_option('targets'))
endforeach
built.set10('EMULATED_AVX512', get_option('emulate_avx512'))
configure_file(output: 'targets.h', configuration: built)

cython = meson.get_compiler('cython').cmd_array() + ['--cplus', '-3', '-X', 'freethreading_compatible=True']
translate = cython + [
  '--fast-fail', '--depfile', '--shared=fastclust._kernels._cython',
  '-I', meson.project_source_root() / 'src',
  '-X', 'boundscheck=' + get_option('boundscheck').to_string('True', 'False'),
  '-X', 'wraparound=False,cdivision=True,initializedcheck=False,auto_pickle=False',
  '@INPUT@', '-o', '@OUTPUT@',
]
kernel_flags = meson.get_compiler('cpp').get_supported_arguments(
  '-ffp-contract=fast', '-fno-math-errno', '-fno-strict-aliasing',
  '-Wno-psabi', '-Wno-maybe-uninitialized', '-Wno-sign-compare',
)
# Tiles stay in registers only if every inline helper really is inlined.
vector_flags = kernel_flags + ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
kernel_includes = include_directories('.')

py.extension_module('_cython',
  custom_target(output: '_cython.cpp', command: cython + ['--generate-shared=@OUTPUT@']),
  subdir: 'fastclust/_kernels', install: true)

py.extension_module('cpu',
  custom_target(input: 'cpu.pyx', output: 'cpu.cpp', command: translate),
  include_directories: kernel_includes, subdir: 'fastclust/_kernels', install: true)

build_files = ['_kernels/meson.build']
build_directories = ['_kernels/baseline', '_kernels/avx2', '_kernels/avx512']
vector_sources = {}
foreach family : families
  plain = []
  vector = []
  subdir(family)
  build_files += '_kernels' / family / 'meson.build'
  foreach name : plain + vector
    source = custom_target(input: family / name + '.pyx', output: name + '.cpp',
      depfile: name + '.cpp.dep', command: translate)
    if name in vector
      vector_sources += {name: source}
    else
      py.extension_module(name, source, cpp_args: kernel_flags, include_directories: kernel_includes,
        subdir: 'fastclust/_kernels' / family, install: true)
    endif
  endforeach
endforeach

foreach target, flags : target_flags
  if target in get_option('targets')
    subdir(target)
  endif
endforeach
