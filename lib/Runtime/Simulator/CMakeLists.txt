# The runtime opens this library when it loads a cuda-sim artifact.
add_library(kiln_simulator SHARED
  AddressSpace.cpp
  BankAudit.cpp
  Fiber.cpp
  Gpu.cpp
  Multiprocessor.cpp
  RaceDetector.cpp
  SimulatedDriver.cpp
  SimulatedGraph.cpp
  WarpgroupProducts.cpp
  WarpInstructions.cpp)
target_link_libraries(kiln_simulator PRIVATE KilnRuntimeCore)
# As in the Python extension, the system's libstdc++ would be in the way of a later `import torch`.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/../Exports.map)
target_link_options(kiln_simulator PRIVATE
  -static-libstdc++ LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(kiln_simulator PROPERTIES LINK_DEPENDS ${exports})

# It is installed in lib/kiln. With a link there, the same relative paths serve in the build tree.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/kiln)
file(CREATE_LINK ../libkiln_simulator.so
  ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/kiln/libkiln_simulator.so SYMBOLIC)

# kiln_find_simulator_in(<target> <folder>...), for a target that holds a copy of the runtime.
function(kiln_find_simulator_in target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "${ARGN}" BUILD_WITH_INSTALL_RPATH ON)
endfunction()
