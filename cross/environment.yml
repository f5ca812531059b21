# The header-only dependencies, apart from the host's libraries, which a cross build must not find.
name: winopool-cross
channels:
  - conda-forge
  - nodefaults
dependencies:
  - eigen=5.0
  - xsimd=14.2
  - cli11=2
  - nlohmann_json=3
