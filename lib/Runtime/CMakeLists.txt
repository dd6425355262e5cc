find_package(Threads REQUIRED)
find_program(KILN_FLATC flatc REQUIRED)

set(manifest_header ${CMAKE_CURRENT_BINARY_DIR}/Manifest_generated.h)
add_custom_command(
  OUTPUT ${manifest_header}
  COMMAND ${KILN_FLATC} --cpp --gen-object-api --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Manifest.fbs
  DEPENDS Manifest.fbs)
add_custom_target(KilnManifest DEPENDS ${manifest_header})

# The runtime's C++ classes, which the compiler and the tools link too.
add_library(KilnRuntimeCore STATIC
  ArtifactWriter.cpp
  AtomicFile.cpp
  Checksum.cpp
  Descriptor.cpp
  Executor.cpp
  FileKind.cpp
  Mapping.cpp
  Preparer.cpp
  SharedObject.cpp
  TensorFile.cpp
  TensorView.cpp
  Text.cpp
  ThreadCount.cpp
  ThreadPool.cpp
  Validation.cpp)
add_dependencies(KilnRuntimeCore KilnManifest)
target_compile_options(KilnRuntimeCore PRIVATE -O2 -ffunction-sections -fdata-sections)
target_link_libraries(KilnRuntimeCore PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
