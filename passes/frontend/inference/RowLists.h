// Lists whose length is known only at run time, which are held as `Datum::rows`.
#pragma once

#include "passes/frontend/inference/Evaluator.h"

namespace kiln::ts {

using WriteCell = llvm::function_ref<void(const std::shared_ptr<Cell> &, const Datum &)>;

/// Runs an operator if it is one on lists and an argument is such a list.
std::optional<Datum> callOnRows(Evaluator &evaluator, llvm::StringRef callee,
                                llvm::ArrayRef<Datum> arguments, WriteCell write);

/// The items of `list`, if it is such a list. It is checked to have `count` of them.
std::optional<std::vector<Datum>> unpackRows(Evaluator &evaluator, const Datum &list, size_t count);

/// The contents of a list as rows. `emptyShape` serves for an item's shape if there is none.
Datum toRows(Evaluator &evaluator, const Datum &contents, DType dtype, const Shape &emptyShape,
             std::optional<Scalar::Kind> itemKind);

/// The tensor that holds the sizes of each row.
Datum extentsOf(Evaluator &evaluator, const Datum &rows);

} // namespace kiln::ts
