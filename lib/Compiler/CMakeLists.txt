find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
configure_file(Version.h.in Version.h)

kiln_library(KilnCompiler
  SOURCES Compiler.cpp MachineCode.cpp Methods.cpp Packaging.cpp
          Calibration.cpp Precision.cpp PrecisionFlags.cpp Search.cpp Trial.cpp
          CudaToolkit.cpp GpuCode.cpp Simulation.cpp
  LINK KilnPrecision KilnCuda KilnFrontend KilnLinalg KilnImportBase KilnPlugin)
target_link_libraries(KilnCompiler PRIVATE KilnTensorFiles lldELF lldCommon)
