add_executable(kiln-fma-peak FmaPeak.cpp)
target_link_libraries(kiln-fma-peak PRIVATE KilnLimits)

add_executable(kiln-torch-once TorchOnce.cpp)
target_link_libraries(kiln-torch-once PRIVATE KilnTensorFiles Kiln::Torch)
target_compile_options(kiln-torch-once PRIVATE -O0)
