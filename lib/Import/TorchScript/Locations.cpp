#include "lib/Import/TorchScript/Locations.h"

#include "lib/Import/SourceFiles.h"

using llvm::StringRef;

namespace kiln {
namespace {

/// A traced node's source is a stack of `file(line): function`, innermost first.
mlir::FileLineColLoc innermostUserFrame(const torch::jit::Source &stack,
                                        mlir::MLIRContext *context) {
  for (size_t i = 0; i < stack.num_lines(); ++i) {
    std::string frame = stack.get_line(i).str();
    auto [file, number] = StringRef(frame).rsplit("): ").first.rsplit('(');
    if (unsigned line = 0; !number.getAsInteger(10, line) && !isInTorch(file) && !isInKiln(file))
      return mlir::FileLineColLoc::get(context, file, line, 0);
  }
  return {};
}

} // namespace

SourceLine sourceLineOf(const torch::jit::Node &node, mlir::MLIRContext *context) {
  torch::jit::SourceRange range =
      node.sourceRange().findSourceRangeThatGenerated().value_or(node.sourceRange());
  auto position = range.file_line_col();
  if (!position || std::get<0>(*position).empty())
    return {};
  auto [file, line, column] = *position;

  std::string firstLine = range.source()->get_line(0).str();
  bool isTraced =
      StringRef(firstLine).starts_with(file + "(") || StringRef(firstLine).contains(".py(");
  if (!isTraced)
    return {mlir::FileLineColLoc::get(context, file, line, column + 1), isInTorch(file)};
  if (mlir::FileLineColLoc frame = innermostUserFrame(*range.source(), context))
    return {frame, false, true};
  return {mlir::FileLineColLoc::get(context, file, line, 0), true, true};
}

} // namespace kiln
