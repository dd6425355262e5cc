add_executable(kiln-import Main.cpp)
target_link_libraries(kiln-import PRIVATE KilnImport KilnOperators)
