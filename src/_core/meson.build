destination = py.get_install_dir() / 'rgdfast' / '_core'

# OpenBLAS: a private copy beside the extensions, so that NumPy's threads are left alone.
openblas = run_command(
  py, '-c', '''
import importlib.metadata
for file in ("cblas.h", "libscipy_openblas.*", "LICENSE.txt"):
    print(next(f.locate() for f in importlib.metadata.files("scipy-openblas32") if f.match(file)))
''',
  check: true,
).stdout().splitlines()
openblas_library = fs.copyfile(openblas[1], install: true, install_dir: destination, install_tag: 'runtime')
fs.copyfile(openblas[2], 'OPENBLAS_LICENSE.txt', install: true, install_dir: destination, install_tag: 'runtime')
beside = host_machine.system() == 'darwin' ? '@loader_path' : '$ORIGIN'
blas = declare_dependency(
  compile_args: ['-I' + fs.parent(openblas[0])],
  link_args: ['-L' + meson.current_build_dir(), '-lscipy_openblas', '-Wl,-rpath,' + beside],
  sources: openblas_library,
)

# The tile kernels: one source, built for each instruction set and each precision.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  avx512 = ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mfma', '-mprefer-vector-width=512']
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': avx512,
    'avx512vnni': avx512 + ['-mavx512vnni'],
  }
  # GCC 11 and binutils 2.36 brought AVX-VNNI.
  avxvnni = ['-mavx2', '-mfma', '-mavxvnni']
  probe = 'void f(void) { __asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }'
  if meson.get_compiler('c').compiles(probe, args: avxvnni, name: 'AVX-VNNI')
    instruction_sets += {'avxvnni': avxvnni}
  endif
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets += {'dotprod': ['-march=armv8.2-a+dotprod']}
endif
optional_tables = 'avxvnni' in instruction_sets ? ['-DHAS_AVXVNNI'] : []
tables = []
foreach name, flags : instruction_sets
  foreach bits : ['32', '64']
    tables += static_library(
      name + '_' + bits, 'simd/table.c',
      c_args: flags + ['-ffp-contract=fast', '-fno-math-errno', '-DBITS=' + bits, '-DTABLE=@0@_@1@'.format(name, bits)],
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endforeach

# Whatever its folder, each module is built as rgdfast._core.NAME.
modules = [
  'dense/basis', 'dense/linalg', 'dense/pairs', 'dense/permuted', 'dense/reduction', 'dense/secular',
  'factor/cholesky',
  'gradient/steps',
  'many/batch', 'many/gaps', 'many/small', 'many/top_pairs', 'many/verdict',
  'runtime/base',
  'tiles/calls', 'tiles/direct', 'tiles/sparse', 'tiles/thin', 'tiles/tiles', 'tiles/transform',
]
# The embedded signatures are what a test compares the stubs with.
directives = 'cdivision=True,auto_pickle=False,binding=False,embedsignature=True'
foreach module : modules
  name = fs.name(module)
  # `base` alone holds the tables, and the other modules reach the active ones through base.pxd.
  holds_tables = name == 'base'
  py.extension_module(
    name, [module + '.pyx', declarations] + (holds_tables ? ['simd/cpu.c'] : []),
    cython_args: ['--directive', directives, '--module-name', 'rgdfast._core.' + name, '-I', declarations_root],
    c_args: ['-fno-math-errno', '-fno-trapping-math'] + (holds_tables ? optional_tables : []),
    include_directories: ['runtime', 'simd'],
    link_with: holds_tables ? tables : [],
    dependencies: blas,
    limited_api: '3.11',
    subdir: 'rgdfast/_core',
    install: true,
  )
endforeach
