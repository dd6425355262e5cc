add_subdirectory(kiln)
add_subdirectory(exec)
add_subdirectory(ts)
