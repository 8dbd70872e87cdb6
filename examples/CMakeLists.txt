add_executable(resnet50 resnet50.cpp)
target_link_libraries(resnet50 PRIVATE opweave::opweave)

add_executable(custom_operator custom_operator.cpp)
target_link_libraries(custom_operator PRIVATE opweave::opweave)

enable_language(C)
add_executable(c_api c_api.c)
target_link_libraries(c_api PRIVATE opweave::opweave)
target_compile_options(c_api PRIVATE -pedantic)
set_target_properties(c_api PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
