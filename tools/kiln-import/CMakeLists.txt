add_executable(kiln-import Main.cpp)
target_link_libraries(kiln-import PRIVATE KilnReaders)
add_dependencies(kiln-import KilnImport)
