kiln_library(KilnFaultyPlugin SOURCES FaultyPlugin.cpp LINK KilnPlugin)
kiln_library(KilnWritingPlugin SOURCES WritingPlugin.cpp LINK KilnPlugin)
kiln_library(KilnConstraintPlugin SOURCES ConstraintPlugin.cpp LINK KilnPlugin)
kiln_library(KilnChipPlugin SOURCES ChipPlugin.cpp LINK KilnPlugin)

add_library(KilnTestKernels MODULE Kernels.c)
target_link_libraries(KilnTestKernels PRIVATE m)
