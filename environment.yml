# What the C++ library and the demo need. environment-dev.yml adds tests, Python and linters.
name: opweave
channels:
  - conda-forge
dependencies:
  - gcc=15
  - gxx=15
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - onednn=3.13.4=omp_*
  - eigen=5.0.1
  - libhwy=1.4.0
  - dlpack=1.3
  - xxhash=0.8.3
  - nlohmann_json=3.12
  - cli11=2.7
  - miniz=3.1
  - libprotobuf=7.35
  - onnxruntime-cpp=1.24.2=*_cpu  # the provider needs only its headers
