kiln_tablegen(KilnTsGenerated Ops.td
  Dialect.h.inc "-gen-dialect-decls -dialect=ts"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=ts"
  Types.h.inc "-gen-typedef-decls -typedefs-dialect=ts"
  Types.cpp.inc "-gen-typedef-defs -typedefs-dialect=ts"
  Ops.h.inc -gen-op-decls
  Ops.cpp.inc -gen-op-defs)

kiln_library(KilnTsDialect
  SOURCES Ops.cpp Parameters.cpp QuantizedTensors.cpp
  LINK KilnWeights
  DEPENDS KilnTsGenerated)

kiln_library(KilnOperators
  SOURCES
    expansion/Arguments.cpp
    expansion/Complex.cpp
    expansion/Datum.cpp
    expansion/Expansion.cpp
    expansion/Expressions.cpp
    expansion/Operator.cpp
    expansion/Promotion.cpp
    expansion/Scalar.cpp
    expansion/Shapes.cpp
    expansion/Tensor.cpp
    expansion/Writers.cpp
    gradients/Autograd.cpp
    gradients/Derivatives.cpp
    gradients/Elementwise.cpp
    gradients/MatrixGradients.cpp
    gradients/Subgradients.cpp
    operators/Activations.cpp
    operators/Arithmetic.cpp
    operators/Assertions.cpp
    operators/Attention.cpp
    operators/Backward.cpp
    operators/Bessel.cpp
    operators/ComplexArithmetic.cpp
    operators/ComplexLinearMaps.cpp
    operators/ComplexTensors.cpp
    operators/Composites.cpp
    operators/Containers.cpp
    operators/Conversions.cpp
    operators/Convolutions.cpp
    operators/Counting.cpp
    operators/DecomposedQuantization.cpp
    operators/Diagonals.cpp
    operators/Differences.cpp
    operators/Einsum.cpp
    operators/Embeddings.cpp
    operators/Externs.cpp
    operators/Factories.cpp
    operators/Factorizations.cpp
    operators/Families.cpp
    operators/FastFourier.cpp
    operators/Formatting.cpp
    operators/Fourier.cpp
    operators/Gathers.cpp
    operators/GridSampling.cpp
    operators/IndefiniteSolvers.cpp
    operators/Indexing.cpp
    operators/InternalForms.cpp
    operators/Interpolation.cpp
    operators/Jacobi.cpp
    operators/Joins.cpp
    operators/Logic.cpp
    operators/Losses.cpp
    operators/Mathematics.cpp
    operators/Matmuls.cpp
    operators/Matrices.cpp
    operators/Mobile.cpp
    operators/Normalizations.cpp
    operators/Norms.cpp
    operators/Numbers.cpp
    operators/Padding.cpp
    operators/Pooling.cpp
    operators/Prims.cpp
    operators/Quantization.cpp
    operators/QuantizedEmbeddings.cpp
    operators/Queries.cpp
    operators/Random.cpp
    operators/RandomStream.cpp
    operators/Rearrangements.cpp
    operators/Recurrent.cpp
    operators/Reductions.cpp
    operators/RegionPooling.cpp
    operators/Rows.cpp
    operators/Solvers.cpp
    operators/Sorting.cpp
    operators/SpecialFunctions.cpp
    operators/SpectralFunctions.cpp
    operators/Splits.cpp
    operators/Statements.cpp
    operators/Statistics.cpp
    operators/Strings.cpp
    operators/Views.cpp
    operators/Vision.cpp
  LINK KilnTsDialect)
