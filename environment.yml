# What tools/dev installs. The library itself needs only Eigen and xsimd. The compiler is the system's.
name: winopool
channels:
  - conda-forge
  - nodefaults
dependencies:
  - eigen=5.0
  - xsimd=14.2
  # Building
  - meson>=1.7
  - ninja
  - pkg-config
  # The program and the benchmark
  - cli11=2
  - nlohmann_json=3
  - onednn=3.13.*=omp*
  # Tests and lint
  - catch2=3
  - python=3.13
  - numpy
  - pillow
  - pytest
  - ruff
  - mypy
