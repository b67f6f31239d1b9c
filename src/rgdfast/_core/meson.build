# Cython finds a module's declarations by its dotted name, so they are copied to that path in the build.
declarations_root = meson.project_build_root() / 'src'
declarations = [fs.copyfile('__init__.py')]
foreach name : [
  'dense/linalg',
  'many/batch', 'many/small', 'many/standardiser', 'many/top_pairs', 'many/verdict',
  'runtime/base', 'runtime/blas',
  'simd/kernels',
  'tiles/calls', 'tiles/sparse', 'tiles/tiles',
]
  declarations += fs.copyfile(meson.project_source_root() / 'src' / '_core' / name + '.pxd')
endforeach
