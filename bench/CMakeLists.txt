find_package(Threads REQUIRED)

add_executable(kiln-fma-peak FmaPeak.c)
target_link_libraries(kiln-fma-peak PRIVATE Threads::Threads)
target_compile_options(kiln-fma-peak PRIVATE -O2 -ffp-contract=fast)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  target_compile_options(kiln-fma-peak PRIVATE -march=native -mprefer-vector-width=512)
endif()
