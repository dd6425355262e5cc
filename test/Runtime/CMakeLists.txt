# Like generated code, the toy names no library that it needs.
add_library(KilnToyCode MODULE ToyCode.cpp)
target_compile_options(KilnToyCode PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(KilnToyCode PRIVATE -nostdlib -fno-sanitize=all)

set(toy_manifest ${CMAKE_CURRENT_BINARY_DIR}/Toy.bin)
set(schema ${PROJECT_SOURCE_DIR}/lib/Runtime/Manifest.fbs)
add_custom_command(
  OUTPUT ${toy_manifest}
  COMMAND ${KILN_FLATC} --binary ${schema} ${CMAKE_CURRENT_SOURCE_DIR}/Toy.json
  DEPENDS ${schema} Toy.json)

add_executable(kiln-make-toy MakeToy.cpp ${toy_manifest})
add_dependencies(kiln-make-toy KilnToyCode)
target_compile_definitions(kiln-make-toy PRIVATE
  TOY_MANIFEST="${toy_manifest}" TOY_CODE="$<TARGET_FILE:KilnToyCode>")
target_link_libraries(kiln-make-toy PRIVATE KilnRuntimeCore)

add_executable(kiln-test-runtime CoreTest.cpp)
target_link_libraries(kiln-test-runtime PRIVATE KilnRuntimeCore)

find_package(Threads REQUIRED)
add_executable(kiln-test-c-api CApiTest.c)
set_target_properties(kiln-test-c-api PROPERTIES C_STANDARD 99)
target_link_libraries(kiln-test-c-api PRIVATE kiln_runtime Threads::Threads)

add_executable(kiln-test-serve ServeTest.cpp)
target_link_libraries(kiln-test-serve PRIVATE kiln_runtime KilnTensorFiles)
