add_library(KilnLimits STATIC Limits.cpp)
target_compile_options(KilnLimits PRIVATE -O2 -ffp-contract=fast)
target_link_libraries(KilnLimits PRIVATE KilnRuntimeCore)

add_executable(kiln-run Checkpoint.cpp Execute.cpp InputSet.cpp Main.cpp Options.cpp Timing.cpp)
target_link_libraries(kiln-run PRIVATE KilnLimits KilnRuntimeApi KilnTensorFiles)
target_link_options(kiln-run PRIVATE LINKER:--gc-sections)
set_target_properties(kiln-run PROPERTIES KILN_STATIC_ZLIB ON)
kiln_find_simulator_in(kiln-run $ORIGIN/../lib/kiln $ORIGIN)
