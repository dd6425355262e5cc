cmake_minimum_required(VERSION 3.25)
project(KilnDemo LANGUAGES C CXX)

find_package(Kiln 0.1 REQUIRED COMPONENTS compiler)

add_library(demo MODULE Plugin.cpp)
target_link_libraries(demo PRIVATE Kiln::Plugin)

add_executable(count-ops CountOps.cpp)
target_link_libraries(count-ops PRIVATE Kiln::Import Kiln::Passes)

add_executable(prune Prune.cpp)
target_link_libraries(prune PRIVATE Kiln::Compiler Kiln::Import)
