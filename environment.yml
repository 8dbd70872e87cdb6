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
  # The libraries. A build that downloads them, as a wheel's does, takes the same ones from here.
  # The provider needs only the headers of onnxruntime-cpp.
  - cli11=2.7.2=h54a6638_1  # sha256:0520c8c4c7746e80ec53972a363e74cfc10914e0026432b32eb2ddf19f7c7ae8
  - dlpack=1.3=hecca717_0  # sha256:537cc39a2e0df25025b5a39efcf94439a68487cfa3b7dc04d85035749827ff7e
  - eigen=5.0.1=h19c2612_3  # sha256:e134dba3ad3523573d5902ff1222a4033372089ea31efa99e6adaf0aa18f904a
  - libhwy=1.4.0=h57c4cff_2  # sha256:06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4
  - miniz=3.1.1=h280c20c_0  # sha256:c4a081e2ade5ef0f3b8261d679b70733b011abda36ed0155521c5a2f1d51dc2a
  - nlohmann_json=3.12.0=h54a6638_2  # sha256:8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0
  - onednn=3.13.4=omp_h64ed1e9_0  # sha256:9fd0ca36c2983d40bc07b14eecfaca6f9fafdf078f0ef5c45f6491d2cf1140d7
  - onnxruntime-cpp=1.24.2=hc421db2_0_cpu  # sha256:b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c
  - xxhash=0.8.3=hec8ed23_1  # sha256:540cf88e742b381244cbfdd2918cd5ed7523c1b0cc2945f3bb63620095c10e50
