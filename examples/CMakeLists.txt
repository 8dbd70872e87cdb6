add_executable(resnet50 resnet50.cpp)
target_link_libraries(resnet50 PRIVATE opweave::opweave)
