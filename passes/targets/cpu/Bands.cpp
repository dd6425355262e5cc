#include "passes/targets/cpu/Bands.h"

#include "passes/graph/Views.h"
#include "passes/targets/cpu/Architecture.h"
#include "passes/targets/cpu/Task.h"

using namespace mlir;

namespace kiln::cpu {
namespace {

/// The rows of a kernel's first operand, if it makes each part of its results from one of them.
std::optional<Size> rowsTaken(const Kernel &kernel) {
  if (auto matmul = dyn_cast_if_present<exec::RowMatmulOp>(kernel.anchor))
    return shapeOf(matmul)[1];
  if (auto winograd = dyn_cast_if_present<FromWinogradOp>(kernel.anchor))
    return shapeOf(winograd.getInput())[0];
  return std::nullopt;
}

/// Whether `offset`, for row `row`, always lies among that row's `pitch` elements.
bool staysInRow(const Size &offset, const Size &row, int64_t pitch) {
  Size within = offset - row * pitch;
  return lessOrEqual(0, within) == 1 && less(within, pitch) == 1;
}

bool readsByRow(const Kernel &kernel, unsigned number, int64_t pitch) {
  Value argument = exec::KernelOp(kernel.op).getArgument(number);
  Value operand = kernel.anchor->getOperand(0);
  for (Value view = operand;; view = view.getDefiningOp()->getOperand(0)) {
    if (!view.hasOneUse() || (view != argument && !isView(view)))
      return false;
    if (view == argument)
      break;
  }
  Index index = symbolicIndex("#", shapeOf(operand));
  return staysInRow(traceViews(operand, index).offset, index[isa<exec::RowMatmulOp>(kernel.anchor)],
                    pitch);
}

bool writesByRow(const Kernel &kernel, const Size &rows, int64_t pitch) {
  Shape shape = kernel.shape();
  Index index = symbolicIndex("#", shape);
  if (isa_and_present<exec::RowMatmulOp>(kernel.anchor))
    return shape[1] == rows && staysInRow(kernel.results[0].offsetOf(index), index[1], pitch);
  if (kernel.results[0].offsetOf(index) != linearize(index, shape))
    return false;
  if (isa_and_present<ToWinogradOp>(kernel.anchor))
    return shape[0] == rows;
  bool goesByRow = kernel.anchor ? isa<NormalizeOp, SoftmaxOp>(kernel.anchor)
                                 : isa<LoopsAttr, PiecesAttr>(kernel.scheduleAs<Attribute>());
  return goesByRow && !shape.empty() && shape.back() == pitch && pitch <= kTaskWork;
}

/// Those of a matmul's right operand, which every band reads.
int64_t sharedBytes(const Kernel &kernel) {
  auto matmul = dyn_cast_if_present<exec::RowMatmulOp>(kernel.anchor);
  return matmul ? bytesOf(matmul.getRhs().getType()).estimate() : 0;
}

/// The elements that a link hands on for one row, or 0 if that is no fixed number.
int64_t pitchOf(const exec::Link &link, const Size &rows) {
  Size elements = product(link.first.shape());
  int64_t pitch = elements.estimate() / std::max<int64_t>(rows.estimate(), 1);
  return rows * pitch == elements ? pitch : 0;
}

} // namespace

bool runsInBands(const exec::Link &link, TargetAttr target) {
  std::optional<Size> rows = rowsTaken(link.next);
  if (!rows || !link.isPrivate || link.fed.size() != 1 || link.first.results.size() != 1 ||
      link.first.isTied() || link.next.isTied() || link.first.isEmpty() || link.next.isEmpty())
    return false;
  // Fewer rows would leave threads idle.
  constexpr int64_t kFewestRows = 32;
  int64_t pitch = pitchOf(link, *rows);
  // Without bands, threads share out Winograd's products by points, and so trade all their tiles.
  bool isWinograd =
      isa<FromWinogradOp>(link.next.anchor) || isa_and_present<ToWinogradOp>(link.first.anchor);
  int64_t handedOn = bytesOf(link.first.results[0].value.getType()).estimate();
  bool leavesCache = isWinograd || handedOn >= target.getCacheBytes() * 3 / 4;
  return pitch > 0 && rows->estimate() >= kFewestRows && leavesCache &&
         fitsBesideBands(sharedBytes(link.first) + sharedBytes(link.next), target) &&
         readsByRow(link.next, link.fed[0], pitch) && writesByRow(link.first, *rows, pitch);
}

Banding::Banding(ArrayRef<exec::Link> links, TargetAttr target)
    : rows(rowsTaken(links.front().next).value_or(0)) {
  int64_t bytes = 0, tile = 1;
  for (const exec::Link &link : links) {
    bytes +=
        pitches.emplace_back(pitchOf(link, rows) * byteWidth(dtypeOf(link.first.results[0].value)));
    for (const Kernel *kernel : {&link.first, &link.next})
      if (auto matmul = dyn_cast<MatmulAttr>(kernel->scheduleAs<Attribute>()))
        tile = std::max(tile, microkernelNamed(matmul.getMicrokernel(), target).rows);
  }
  int64_t mostTiles = std::max<int64_t>(target.getCacheBytes() / 8 / bytes / tile, 1);
  height = max(min(floorDiv(rows, kWantedTasks * tile), mostTiles), 1) * tile;
}

} // namespace kiln::cpu
