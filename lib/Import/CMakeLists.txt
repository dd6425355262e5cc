include(KilnTorch)

# Options, file formats and saved IR.
kiln_library(KilnImportBase
  SOURCES AsRewrite.cpp BytecodeChecksum.cpp ImportOptions.cpp InputShapes.cpp IRFile.cpp
          ModelFormat.cpp ModuleOptions.cpp
  LINK KilnSupport KilnTsDialect KilnWeights)
target_link_libraries(KilnImportBase PRIVATE KilnTensorFiles)

# Each line of this header ends with an operator's schema, as a quoted string.
file(READ ${KILN_TORCH_INCLUDE_DIR}/ATen/RegistrationDeclarations.h declarations)
string(REGEX REPLACE "[^\n]*{\"schema\": (\"[^\n]*\"), \"dispatch\"[^\n]*" "\\1," schemas
  "${declarations}")
file(CONFIGURE OUTPUT AtenSchemas.inc CONTENT "@schemas@" @ONLY)

# Reads torch.export files by itself, and loads KilnImport for whatever needs LibTorch.
kiln_library(KilnReaders
  SOURCES
    Description.cpp
    Import.cpp
    LibTorch.cpp
    ModuleBuilder.cpp
    Export/Archive.cpp
    Export/Assumptions.cpp
    Export/DTypes.cpp
    Export/Export.cpp
    Export/Expression.cpp
    Export/GraphReader.cpp
    Export/HigherOrder.cpp
    Export/Inputs.cpp
    Export/Json.cpp
    Export/Pickle.cpp
    Export/ProgramReader.cpp
    Export/Schemas.cpp
    Export/Translator.cpp
    Export/Weights.cpp
  LINK KilnImportBase KilnPlugin)
target_link_libraries(KilnReaders PRIVATE KilnTensorFiles ${CMAKE_DL_LIBS})
set_source_files_properties(LibTorch.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
  "KILN_LIBTORCH_USER=\"libKilnImport.so\";KILN_TORCH_VERSION=\"${KILN_TORCH_VERSION}\"")
# LibTorch may need the newer C++ library that lies beside it, so a program must look there first.
target_link_options(KilnReaders INTERFACE LINKER:-rpath,${KILN_TORCH_LIBRARY_DIR})

add_library(KilnImport SHARED
  TorchScript/Arguments.cpp
  TorchScript/ChangedAttributes.cpp
  TorchScript/Describe.cpp
  TorchScript/Entry.cpp
  TorchScript/ExportInterpreter.cpp
  TorchScript/ExportReference.cpp
  TorchScript/Extensions.cpp
  TorchScript/ExternalKernels.cpp
  TorchScript/Literals.cpp
  TorchScript/Locations.cpp
  TorchScript/MobileLayers.cpp
  TorchScript/Parameters.cpp
  TorchScript/PythonOperators.cpp
  TorchScript/Quantized.cpp
  TorchScript/References.cpp
  TorchScript/Schema.cpp
  TorchScript/ScriptReference.cpp
  TorchScript/StandIns.cpp
  TorchScript/Submodules.cpp
  TorchScript/TorchModel.cpp
  TorchScript/Translator.cpp
  TorchScript/Values.cpp)
target_precompile_headers(KilnImport PRIVATE TorchScript/Torch.h)
target_link_libraries(KilnImport PUBLIC KilnReaders PRIVATE KilnTensorFiles Kiln::Torch)
set_target_properties(KilnImport PROPERTIES OPTIMIZE_DEPENDENCIES ON)
# LibTorch's headers take long to optimise, and the importer's time goes to LibTorch itself.
if(NOT CMAKE_BUILD_TYPE)
  target_compile_options(KilnImport PRIVATE -O0)
endif()
# GNU ld must not hold the system's older C++ library against LibTorch.
target_link_options(KilnImport INTERFACE $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
