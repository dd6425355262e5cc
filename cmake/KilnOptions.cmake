# Flags that every target shares.

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
if(KILN_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

# Without a build type, assertions stay on and the build stays quick.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()

if(KILN_SANITIZE)
  add_compile_options(-g -fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${KILN_SANITIZE})
endif()

# GNU ld cannot resolve the newer libstdc++ that LibTorch may bring.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
  # ccache can only reuse a precompiled header that holds no timestamp.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR})
