foreach name, source : vector_sources
  py.extension_module(name, source, cpp_args: vector_flags + flags, include_directories: kernel_includes,
    subdir: 'fastclust/_kernels' / target, install: true)
endforeach
