cmake_minimum_required(VERSION 3.25)
project(Serve LANGUAGES C)

find_package(Kiln 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(serve Serve.c)
target_link_libraries(serve PRIVATE Kiln::runtime Threads::Threads)
