find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)

kiln_library(KilnCompiler
  SOURCES CompileFlags.cpp Compiler.cpp MachineCode.cpp Methods.cpp Packaging.cpp ScheduleFile.cpp
          Calibration.cpp ErrorBound.cpp HostTensor.cpp LoadedArtifact.cpp Precision.cpp
          PrecisionFlags.cpp Samples.cpp Search.cpp Tuning.cpp TuningInputs.cpp
          Folding.cpp ObjectFile.cpp Variants.cpp
          CpuBackend.cpp Cuda/CudaBackend.cpp Cuda/CudaToolkit.cpp Cuda/GpuCode.cpp
          Cuda/Simulation.cpp
  LINK KilnOffload KilnPrecision KilnCuda KilnFrontend KilnLinalg KilnImportBase KilnPlugin)
target_link_libraries(KilnCompiler PRIVATE KilnTensorFiles lldELF lldCommon)
