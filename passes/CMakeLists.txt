add_subdirectory(graph)
add_subdirectory(kernels)
add_subdirectory(codegen)
add_subdirectory(cpu)
