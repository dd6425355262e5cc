kiln_library(KilnFaultyPlugin SOURCES FaultyPlugin.cpp LINK KilnPlugin)
