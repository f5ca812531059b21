# What `tools/dev adoption` adds to the main environment: the oldest supported libraries, a current GCC, and
# Zig, which is Clang with the headers of macOS and Windows.
name: winopool-adoption
channels:
  - conda-forge
  - nodefaults
dependencies:
  - eigen=3.4
  - xsimd=13
  - gxx_impl_linux-64=16
  - python=3.13
  - pytest
  - pytest-xdist
  - pip
  - pip:
      - ziglang==0.17.1
