project('fastclust', 'c', 'cpp', 'cython',
  meson_version: '>=1.13',
  default_options: ['buildtype=release', 'cpp_std=c++17'],
)

py = import('python').find_installation(pure: false)

# Editable installs pick up new Python files under these directories without being listed.
install_subdir('bench', install_dir: py.get_install_dir() / 'fastclust', install_tag: 'python-runtime',
  exclude_directories: ['__pycache__', 'cases/__pycache__'])
subdir('src/fastclust/_kernels')
install_subdir('src/fastclust', install_dir: py.get_install_dir(), install_tag: 'python-runtime',
  exclude_files: build_files, exclude_directories: build_directories)
