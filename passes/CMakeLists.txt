add_subdirectory(frontend)
add_subdirectory(graph)
add_subdirectory(offload)
add_subdirectory(precision)
add_subdirectory(exec)
add_subdirectory(inspection)
add_subdirectory(targets/common)
add_subdirectory(targets/cpu)
add_subdirectory(targets/cuda)
add_subdirectory(targets/linalg)

kiln_library(KilnPasses SOURCES Registration.cpp
  LINK KilnCuda KilnFrontend KilnInspection KilnLinalg KilnOffload KilnPrecision)
