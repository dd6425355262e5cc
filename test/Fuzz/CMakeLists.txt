# kiln_fuzzer(<name> <harness> LINK ... [INSTRUMENT ...])
# The harness is always compiled, so that it stays sound. It is linked only where libFuzzer is on,
# together with the sources after INSTRUMENT, whose libraries that build does not have.
function(kiln_fuzzer name harness)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LINK;INSTRUMENT")
  if(KILN_SANITIZE MATCHES fuzzer)
    list(TRANSFORM arg_INSTRUMENT PREPEND ${PROJECT_SOURCE_DIR}/)
    add_executable(${name} ${harness} ${arg_INSTRUMENT})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${harness})
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LINK})
endfunction()

kiln_fuzzer(kiln-fuzz-artifact FuzzArtifact.cpp LINK KilnRuntimeCore)
kiln_fuzzer(kiln-fuzz-tensor-file FuzzTensorFile.cpp LINK KilnTensorFiles)
kiln_fuzzer(kiln-fuzz-run-options FuzzRunOptions.cpp LINK KilnRuntimeCore
  INSTRUMENT tools/kiln-run/Options.cpp)

if(KILN_BUILD_COMPILER OR KILN_SANITIZE MATCHES fuzzer)
  include(KilnFindMlir)
  kiln_fuzzer(kiln-fuzz-compile-options FuzzCompileOptions.cpp LINK MLIR LLVM KilnRuntimeCore
    INSTRUMENT dialects/kiln/DType.cpp dialects/kiln/Size.cpp dialects/kiln/SizeAtoms.cpp
               dialects/kiln/SizeFunctions.cpp dialects/kiln/SizeText.cpp
               lib/Compiler/PrecisionFlags.cpp lib/Import/ImportOptions.cpp
               lib/Import/InputShapes.cpp lib/Support/CommandLine.cpp
               passes/precision/Settings.cpp)
  kiln_fuzzer(kiln-fuzz-export FuzzExport.cpp LINK MLIR LLVM
    INSTRUMENT lib/Import/Export/Assumptions.cpp lib/Import/Export/Expression.cpp
               lib/Import/Export/GraphReader.cpp lib/Import/Export/HigherOrder.cpp
               lib/Import/Export/Json.cpp lib/Import/Export/Pickle.cpp
               lib/Import/Export/ProgramReader.cpp)
  target_compile_definitions(kiln-fuzz-compile-options PRIVATE KILN_VERSION="${PROJECT_VERSION}")
endif()
