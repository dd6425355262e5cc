include(KilnTorch)

# What needs no LibTorch: options, file formats and saved IR.
kiln_library(KilnImportBase
  SOURCES BytecodeChecksum.cpp ImportOptions.cpp InputShapes.cpp IRFile.cpp ModelFormat.cpp
          ModuleOptions.cpp
  LINK KilnSupport KilnTsDialect KilnWeights)
target_link_libraries(KilnImportBase PRIVATE KilnTensorFiles)

add_library(KilnImport SHARED
  Arguments.cpp
  ChangedAttributes.cpp
  Describe.cpp
  Extensions.cpp
  Import.cpp
  Literals.cpp
  Locations.cpp
  Parameters.cpp
  Quantized.cpp
  Reference.cpp
  Schema.cpp
  Submodules.cpp
  TorchModel.cpp
  Translator.cpp
  Values.cpp)
target_precompile_headers(KilnImport PRIVATE Torch.h)
target_link_libraries(KilnImport PUBLIC KilnImportBase KilnPlugin PRIVATE KilnTensorFiles Kiln::Torch)
set_target_properties(KilnImport PROPERTIES OPTIMIZE_DEPENDENCIES ON)
# LibTorch's headers take long to optimise, and the importer's time goes to LibTorch itself.
if(NOT CMAKE_BUILD_TYPE)
  target_compile_options(KilnImport PRIVATE -O0)
endif()
# LibTorch may need the newer C++ library that lies beside it, so a program must look there first,
# and GNU ld must not hold the older one against it.
target_link_options(KilnImport INTERFACE LINKER:-rpath,${KILN_TORCH_LIBRARY_DIR}
  $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
