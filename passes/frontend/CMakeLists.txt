kiln_tablegen(KilnFrontendTables Passes.td Passes.h.inc -gen-pass-decls)

kiln_library(KilnFrontend
  SOURCES
    Aliases.cpp
    Calls.cpp
    DedupParams.cpp
    Dependence.cpp
    Differentiate.cpp
    Functionalize.cpp
    LastingTensors.cpp
    Passes.cpp
    PromoteScalars.cpp
    Stages.cpp
    Strides.cpp
    TsToCore.cpp
    UnreadFaults.cpp
    inference/Autograd.cpp
    inference/ComplexCalls.cpp
    inference/ControlFlow.cpp
    inference/Draws.cpp
    inference/Evaluator.cpp
    inference/Facts.cpp
    inference/Folding.cpp
    inference/Form.cpp
    inference/InferTypes.cpp
    inference/Layouts.cpp
    inference/Operators.cpp
    inference/Ranges.cpp
    inference/Report.cpp
    inference/RowLists.cpp
    inference/RunningStatistics.cpp
    inference/State.cpp
    inference/WritingCalls.cpp
  LINK KilnOperators KilnWeights
  DEPENDS KilnFrontendTables)
