# A user's project. check.sh copies it out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES C CXX)

find_package(opweave 0.1 REQUIRED)
add_executable(convolve convolve.cpp)
target_link_libraries(convolve PRIVATE opweave::opweave opweave::onnx)
add_executable(c_api c_api.c)
target_link_libraries(c_api PRIVATE opweave::opweave)
