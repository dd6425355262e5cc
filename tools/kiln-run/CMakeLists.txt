add_executable(kiln-run Driver.cpp InputSet.cpp Main.cpp Options.cpp Timing.cpp)
target_link_libraries(kiln-run PRIVATE KilnRuntimeApi KilnRuntimeCore)
target_link_options(kiln-run PRIVATE LINKER:--gc-sections)
