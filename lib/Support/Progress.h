// A line on the terminal that says what a long run is doing.
#pragma once

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/Twine.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace kiln {

/// While one lives, and if standard error is a terminal, the current step and the time so far are
/// shown there. A run that ends soon shows nothing.
class Progress {
public:
  /// Make it after the handler that prints the diagnostics of `context`, for which it makes room.
  /// Nothing is shown if `outputPath` is `-` and the result goes to the terminal too.
  Progress(mlir::MLIRContext &context, llvm::StringRef outputPath);
  ~Progress();

private:
  friend void reportStep(const llvm::Twine &step);
  using Clock = std::chrono::steady_clock;

  void keepDrawing();
  void hide();

  std::mutex mutex;
  std::condition_variable ended;
  std::string step;
  const Clock::time_point start = Clock::now();
  Clock::time_point lastHidden = start;
  bool isShown = false;
  bool hasEnded = false;
  mlir::ScopedDiagnosticHandler makeRoom;
  std::thread drawer;
};

/// While one lives, its text is shown before each step.
class ProgressTask {
public:
  explicit ProgressTask(const llvm::Twine &task);
  ~ProgressTask();
};

/// Does nothing unless a `Progress` is shown.
void reportStep(const llvm::Twine &step);

} // namespace kiln
