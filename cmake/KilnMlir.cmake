# Defines how Kiln's compiler libraries are built.

include(KilnFindMlir)
find_program(KILN_TABLEGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# So that the compiler reads bytes and folds constants as it does on x86.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()

# Parsing MLIR's headers takes most of a file's build time, so it is done once.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(KilnPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_precompile_headers(KilnPrecompiled PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# kiln_tablegen(<target> <file.td> <output> <flags> [<output> <flags>]...)
function(kiln_tablegen target source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${KILN_TABLEGEN} ${flags} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
              -I ${PROJECT_SOURCE_DIR} "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
              --write-if-changed -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d
      COMMAND_EXPAND_LISTS)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

# kiln_library(<name> SOURCES ... [LINK ...] [DEPENDS ...])
function(kiln_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK;DEPENDS")
  add_library(${name} SHARED ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES DEFINE_SYMBOL "" OPTIMIZE_DEPENDENCIES ON)
  target_precompile_headers(${name} REUSE_FROM KilnPrecompiled)
  target_link_libraries(${name} PUBLIC MLIR LLVM ${arg_LINK})
  if(NOT KILN_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
endfunction()

# kiln_tool(<name> SOURCES ... LINK ...)
function(kiln_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  # The precompiled header was made with -fPIC, not -fPIE.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_compile_options(${name} PRIVATE -fPIC)
  target_precompile_headers(${name} REUSE_FROM KilnPrecompiled)
  target_link_libraries(${name} PRIVATE ${arg_LINK})
endfunction()
