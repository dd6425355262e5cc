# libkiln_runtime.a has the shared library's objects, but loads a model's code by itself.
set(shared_objects "$<FILTER:$<TARGET_OBJECTS:KilnRuntimeCore>,EXCLUDE,/SharedObject\\.cpp>")
add_library(kiln_runtime_static STATIC
  Imports.cpp SharedObject.cpp $<TARGET_OBJECTS:KilnRuntimeApi> ${shared_objects})
add_dependencies(kiln_runtime_static KilnRuntimeCore)
set_target_properties(kiln_runtime_static PROPERTIES OUTPUT_NAME kiln_runtime)
# A project in C alone would not link the C++ library.
target_link_libraries(kiln_runtime_static INTERFACE stdc++ m pthread ${CMAKE_DL_LIBS})
