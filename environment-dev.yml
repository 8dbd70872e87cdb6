# Installed on top of environment.yml for tests, benchmarks, Python and linters.
name: opweave
channels:
  - conda-forge
dependencies:
  - gtest=1.17
  - rapidcheck=2023.4.13
  - yaml-cpp=0.8
  - pkgconf
  - benchmark=1.9.5
  - clang-tools=22
  - clang-22  # clang-tidy needs its built-in headers
  - python=3.13
  - nanobind=2.12
  - pytorch-cpu=2.14
  - numpy=2
  - pip
