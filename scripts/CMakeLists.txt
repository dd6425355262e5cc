find_path(KILN_CLANG_INCLUDE_DIR clang/AST/ASTContext.h HINTS ${LLVM_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(KILN_CLANG_INCLUDE_DIR)
  add_library(KilnTidyScope MODULE TidyScope.cpp)
endif()
