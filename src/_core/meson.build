destination = py.get_install_dir() / 'rgdfast' / '_core'

cc = meson.get_compiler('c')
system = host_machine.system()
if cc.get_argument_syntax() != 'gcc'
  error('The kernels use vector extensions, so they need clang or GCC. Set CC=clang.')
endif

# OpenBLAS: a private copy beside the extensions, so that other packages' threads are left alone.
openblas = run_command(
  py, '-c', '''
import importlib.metadata
files = importlib.metadata.files("scipy-openblas32")
for names in ["cblas.h"], ["libscipy_openblas.*", "scipy_openblas.dll"], ["LICENSE.txt"]:
    print(next(file.locate() for file in files if any(map(file.match, names))))
''',
  check: true,
).stdout().splitlines()
by_name = ['-L' + meson.current_build_dir(), '-lrgdfast_openblas']
if system == 'windows'
  renamer = find_program('llvm-dlltool', 'dlltool')
  copies = ['rgdfast_openblas.dll', 'rgdfast_openblas.lib']
  linking = [meson.current_build_dir() / copies[1]]  # -l might take the DLL, which knows only its old name
elif system == 'darwin'
  renamer = find_program('install_name_tool')
  copies = ['librgdfast_openblas.dylib']
  linking = by_name + ['-Wl,-rpath,@loader_path']
else
  renamer = find_program('patchelf')
  copies = ['librgdfast_openblas.so']
  linking = by_name + ['-Wl,-rpath,$ORIGIN']
endif
openblas_library = custom_target(
  input: openblas[1],
  output: copies,
  command: [py, files('runtime/rename_openblas.py'), renamer, '--', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: system == 'windows' ? [destination, false] : destination,
  install_tag: 'runtime',
)
fs.copyfile(openblas[2], 'OPENBLAS_LICENSE.txt', install: true, install_dir: destination, install_tag: 'runtime')
blas = declare_dependency(
  compile_args: ['-I' + fs.parent(openblas[0])],
  link_args: linking,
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
  if cc.compiles(probe, args: avxvnni, name: 'AVX-VNNI')
    instruction_sets += {'avxvnni': avxvnni}
  endif
elif host_machine.cpu_family() == 'aarch64'
  # Zig has its own spelling.
  instruction_sets += {'dotprod': cc.first_supported_argument('-march=armv8.2-a+dotprod', '-mcpu=generic+dotprod')}
endif
optional_tables = 'avxvnni' in instruction_sets ? ['-DHAS_AVXVNNI'] : []
# On Windows, GCC does not align the stack for the vectors that it spills.
spills = system == 'windows' and cc.get_id() == 'gcc' ? ['-Wa,-muse-unaligned-vector-move'] : []
tables = []
foreach name, flags : instruction_sets
  foreach bits : ['32', '64']
    tables += static_library(
      name + '_' + bits, 'simd/table.c',
      c_args: flags + spills + ['-ffp-contract=fast', '-fno-math-errno', '-DBITS=' + bits, '-DTABLE=@0@_@1@'.format(name, bits)],
      gnu_symbol_visibility: 'hidden',
    )
  endforeach
endforeach

# Whatever its folder, each module is built as rgdfast._core.NAME.
modules = [
  'dense/basis', 'dense/gapped', 'dense/linalg', 'dense/permuted',
  'dense/reduction', 'dense/secular',
  'factor/cholesky',
  'gradient/steps',
  'many/batch', 'many/gaps', 'many/small', 'many/top_pairs', 'many/verdict',
  'runtime/base',
  'tiles/calls', 'tiles/direct', 'tiles/sparse', 'tiles/thin', 'tiles/tiles', 'tiles/transform',
]
# The embedded signatures are what a test compares the stubs with.
directives = 'cdivision=True,auto_pickle=False,binding=False,embedsignature=True'
cython = find_program('cython', native: true, version: '>=3.1')
foreach module : modules
  name = fs.name(module)
  # `base` alone holds the tables, and the other modules reach the active ones through base.pxd.
  holds_tables = name == 'base'
  # Cython's list of dependencies has the .pxi files, but not the declarations that it finds along -I.
  translated = custom_target(
    input: module + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    depends: declarations,
    command: [
      cython, '-3', '--fast-fail', '--depfile', '--directive', directives, '--module-name', 'rgdfast._core.' + name,
      '-I', declarations_root, '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  py.extension_module(
    name, [translated] + (holds_tables ? ['simd/cpu.c'] : []),
    c_args: ['-fno-math-errno', '-fno-trapping-math', '-Werror=implicit-function-declaration'] + (holds_tables ? optional_tables : []),
    include_directories: ['runtime', 'simd'],
    link_with: holds_tables ? tables : [],
    dependencies: blas,
    link_depends: openblas_library,
    limited_api: '3.11',
    subdir: 'rgdfast/_core',
    install: true,
  )
endforeach
