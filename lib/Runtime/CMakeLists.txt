find_package(Threads REQUIRED)
# The system's zlib, which LLVM uses too, and not the copy in LibTorch's environment.
set(ZLIB_ROOT /usr CACHE PATH "Where zlib is")
find_package(ZLIB REQUIRED)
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
  Artifact/Artifact.cpp
  Artifact/ArtifactReader.cpp
  Artifact/ArtifactWriter.cpp
  Artifact/Describe.cpp
  Artifact/Leaves.cpp
  Artifact/SizeExpression.cpp
  Artifact/Validation.cpp
  Base/Affinity.cpp
  Base/AtomicFile.cpp
  Base/Checksum.cpp
  Base/Cores.cpp
  Base/Descriptor.cpp
  Base/FileKind.cpp
  Base/Mapping.cpp
  Base/TensorView.cpp
  Base/Text.cpp
  Base/ThreadCount.cpp
  Base/ThreadPool.cpp
  Base/Threads.cpp
  Base/Workers.cpp
  Cuda/Batch.cpp
  Cuda/Device.cpp
  Cuda/Driver.cpp
  Cuda/Graph.cpp
  Cuda/GraphCache.cpp
  Cuda/Program.cpp
  Cuda/Queue.cpp
  Cuda/Session.cpp
  Cuda/Staging.cpp
  Execution/Budget.cpp
  Execution/Context.cpp
  Execution/Executor.cpp
  Execution/ExternalKernels.cpp
  Execution/Host.cpp
  Execution/Housekeeper.cpp
  Execution/Inputs.cpp
  Execution/Journal.cpp
  Execution/KernelLibraries.cpp
  Execution/Model.cpp
  Execution/SharedObject.cpp
  Execution/StateStore.cpp
  Execution/Watch.cpp
  Execution/Workspace.cpp
  Weights/Binding.cpp
  Weights/Floats.cpp
  Weights/Names.cpp
  Weights/NewArtifact.cpp
  Weights/Preparer.cpp)
add_dependencies(KilnRuntimeCore KilnManifest)
target_link_libraries(KilnRuntimeCore PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# Tensor files are the tools' business, so the C API and Python need no zlib.
add_library(KilnTensorFiles STATIC
  TensorFiles/NumPyFile.cpp
  TensorFiles/Safetensors.cpp
  TensorFiles/TensorFile.cpp
  TensorFiles/ZipArchive.cpp)
target_include_directories(KilnTensorFiles SYSTEM PRIVATE ${ZLIB_INCLUDE_DIRS})
# A program with the property KILN_STATIC_ZLIB carries its own copy, where the system has an archive.
find_library(KILN_ZLIB_ARCHIVE libz.a
  HINTS ${ZLIB_ROOT}/lib/${CMAKE_LIBRARY_ARCHITECTURE} ${ZLIB_ROOT}/lib)
set(carries_zlib $<AND:$<BOOL:${KILN_ZLIB_ARCHIVE}>,$<BOOL:$<TARGET_PROPERTY:KILN_STATIC_ZLIB>>>)
target_link_libraries(KilnTensorFiles PUBLIC KilnRuntimeCore
  INTERFACE $<IF:${carries_zlib},${KILN_ZLIB_ARCHIVE},z>)

add_subdirectory(Simulator)

# The C API, as objects, so that the Python extension can hold a copy of its own.
add_library(KilnRuntimeApi OBJECT CApi.cpp ModelInfo.cpp)
target_compile_definitions(KilnRuntimeApi PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(KilnRuntimeApi PUBLIC KilnRuntimeCore)
add_dependencies(KilnRuntimeApi kiln_simulator)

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
kiln_find_simulator_in(kiln_runtime $ORIGIN/kiln)

add_subdirectory(Static)
