find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
configure_file(Version.h.in Version.h)

kiln_library(KilnCompiler
  SOURCES Compiler.cpp MachineCode.cpp Methods.cpp Packaging.cpp
          Calibration.cpp Precision.cpp PrecisionFlags.cpp Search.cpp Trial.cpp
  LINK KilnPrecision KilnCpu KilnFrontend KilnLinalg KilnImportBase)
target_link_libraries(KilnCompiler PRIVATE KilnRuntimeCore lldELF lldCommon)
