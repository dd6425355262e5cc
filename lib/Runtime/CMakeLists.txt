find_package(Threads REQUIRED)
find_program(KILN_FLATC flatc REQUIRED)

set(manifest_header ${CMAKE_CURRENT_BINARY_DIR}/Manifest_generated.h)
add_custom_command(
  OUTPUT ${manifest_header}
  COMMAND ${KILN_FLATC} --cpp --gen-object-api --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Manifest.fbs
  DEPENDS Manifest.fbs)
add_custom_target(KilnManifest DEPENDS ${manifest_header})

add_compile_options(-O2 -ffunction-sections -fdata-sections)

# The runtime's C++ classes, which the compiler and the tools link too.
add_library(KilnRuntimeCore STATIC
  Artifact.cpp
  ArtifactReader.cpp
  ArtifactWriter.cpp
  AtomicFile.cpp
  Binding.cpp
  Checksum.cpp
  Context.cpp
  Cuda/Device.cpp
  Cuda/Driver.cpp
  Cuda/Program.cpp
  Cuda/Queue.cpp
  Cuda/Session.cpp
  Describe.cpp
  Descriptor.cpp
  Executor.cpp
  FileKind.cpp
  Host.cpp
  Inputs.cpp
  Mapping.cpp
  Model.cpp
  NumPyFile.cpp
  Preparer.cpp
  SharedObject.cpp
  Simulator/BankAudit.cpp
  Simulator/Driver.cpp
  Simulator/Fiber.cpp
  Simulator/Gpu.cpp
  Simulator/Multiprocessor.cpp
  Simulator/RaceDetector.cpp
  Simulator/WarpInstructions.cpp
  States.cpp
  TensorFile.cpp
  TensorView.cpp
  Text.cpp
  ThreadCount.cpp
  ThreadPool.cpp
  Validation.cpp)
add_dependencies(KilnRuntimeCore KilnManifest)
target_link_libraries(KilnRuntimeCore PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The C API, as objects, so that the Python extension can hold a copy of its own.
add_library(KilnRuntimeApi OBJECT CApi.cpp ModelInfo.cpp)
target_compile_definitions(KilnRuntimeApi PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(KilnRuntimeApi PUBLIC KilnRuntimeCore)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
add_library(kiln_runtime SHARED)
target_link_libraries(kiln_runtime PRIVATE KilnRuntimeApi)
target_link_options(kiln_runtime PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
# A sanitizer's own functions come from the program.
if(NOT KILN_SANITIZE)
  target_link_options(kiln_runtime PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(kiln_runtime PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})
