# Found by the runtime in place of NVIDIA's, through LD_LIBRARY_PATH.
add_library(KilnStandInDriver SHARED StandInDriver.cpp HeaderCheck.cpp)
target_link_libraries(KilnStandInDriver PRIVATE KilnRuntimeCore kiln_simulator)
target_link_options(KilnStandInDriver PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(KilnStandInDriver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
find_path(KILN_CUDA_INCLUDE_DIR cuda.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
if(KILN_CUDA_INCLUDE_DIR)
  target_include_directories(KilnStandInDriver SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
endif()

add_executable(kiln-test-driver DriverTest.cpp)
target_link_libraries(kiln-test-driver PRIVATE KilnRuntimeCore)
kiln_find_simulator_in(kiln-test-driver $ORIGIN/../lib)

kiln_tool(kiln-swap-kernels SOURCES SwapKernels.cpp LINK KilnCompiler KilnRuntimeCore)
