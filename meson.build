project(
  'rgdfast', 'c',
  version: '0.3.0',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

fs = import('fs')
py = import('python').find_installation(pure: false)

subdir('src/rgdfast/_core')
subdir('src/_core')
install_subdir(
  'src/rgdfast',
  exclude_files: ['_core/meson.build'],
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
)
