configure_file(version.h.in ${PROJECT_BINARY_DIR}/kiln/version.h)

kiln_library(KilnPlugin
  SOURCES Accelerators.cpp Annotations.cpp Constraints.cpp Dialects.cpp Externs.cpp Plugins.cpp Schema.cpp
  LINK KilnOperators KilnSupport)
target_link_libraries(KilnPlugin PRIVATE KilnRuntimeCore)
