add_subdirectory(kiln)
add_subdirectory(ts)
