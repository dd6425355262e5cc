cmake_minimum_required(VERSION 3.25)
project(ToyAccelerator LANGUAGES C CXX)

find_package(Kiln 0.1 REQUIRED COMPONENTS compiler)

# For kiln-compile --plugin.
add_library(toy_compiler MODULE Compiler.cpp)
target_link_libraries(toy_compiler PRIVATE Kiln::Plugin)

# For kiln-run --kernels. It needs Kiln's C header, and none of its libraries.
add_library(toy_runtime MODULE Runtime.c)
target_link_libraries(toy_runtime PRIVATE Kiln::runtime)
target_link_options(toy_runtime PRIVATE LINKER:--as-needed)
target_compile_options(toy_runtime PRIVATE -O3)
