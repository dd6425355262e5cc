add_subdirectory(frontend)
add_subdirectory(graph)
add_subdirectory(kernels)
add_subdirectory(precision)
add_subdirectory(codegen)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(linalg)

kiln_library(KilnPasses SOURCES Registration.cpp
  LINK KilnCuda KilnFrontend KilnLinalg KilnPrecision)
