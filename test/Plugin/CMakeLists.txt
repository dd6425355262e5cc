kiln_library(KilnFaultyPlugin SOURCES FaultyPlugin.cpp LINK KilnPlugin)
kiln_library(KilnWritingPlugin SOURCES WritingPlugin.cpp LINK KilnPlugin)
kiln_library(KilnConstraintPlugin SOURCES ConstraintPlugin.cpp LINK KilnPlugin)
