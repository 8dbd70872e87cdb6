# The cross-compiler and the emulator of `./dev install-check arm`.
name: opweave-arm
channels:
  - conda-forge
dependencies:
  - gxx_linux-aarch64=15.2
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64=10.2
  # Of these, the build uses only the headers.
  - dlpack=1.3
  - eigen=5.0.1
  - nlohmann_json=3.12.0
  - xxhash=0.8.3
