#include "lib/Support/Progress.h"

#include "llvm/Support/Process.h"

#include <cstdio>
#include <cstdlib>

using namespace std::chrono_literals;

namespace kiln {
namespace {

constexpr auto kDelay = 300ms;
constexpr auto kInterval = 100ms;
constexpr const char *kClearLine = "\r\x1b[K";

Progress *current = nullptr;
std::string currentTask;

bool canRedraw() {
  const char *terminal = std::getenv("TERM");
  return llvm::sys::Process::StandardErrIsDisplayed() && terminal &&
         llvm::StringRef(terminal) != "dumb";
}

} // namespace

Progress::Progress(mlir::MLIRContext &context, llvm::StringRef outputPath)
    : makeRoom(&context, [this](mlir::Diagnostic &) {
        hide();
        return mlir::failure();
      }) {
  if (!canRedraw() || (outputPath == "-" && llvm::sys::Process::StandardOutIsDisplayed()))
    return;
  current = this;
  drawer = std::thread([this] { keepDrawing(); });
}

Progress::~Progress() {
  if (!drawer.joinable())
    return;
  current = nullptr;
  {
    std::scoped_lock lock(mutex);
    hasEnded = true;
  }
  ended.notify_one();
  drawer.join();
  hide();
}

void Progress::hide() {
  std::scoped_lock lock(mutex);
  lastHidden = Clock::now();
  if (std::exchange(isShown, false))
    std::fputs(kClearLine, stderr);
}

void Progress::keepDrawing() {
  std::unique_lock lock(mutex);
  while (!ended.wait_for(lock, kInterval, [&] { return hasEnded; })) {
    if (Clock::now() - lastHidden < kDelay)
      continue;
    std::chrono::duration<double> elapsed = Clock::now() - start;
    std::fprintf(stderr, "%s[%.1f s] %s", kClearLine, elapsed.count(), step.c_str());
    isShown = true;
  }
}

ProgressTask::ProgressTask(const llvm::Twine &task) { currentTask = (task + "; ").str(); }
ProgressTask::~ProgressTask() { currentTask.clear(); }

void reportStep(const llvm::Twine &step) {
  if (!current)
    return;
  std::scoped_lock lock(current->mutex);
  current->step = (currentTask + step).str();
}

} // namespace kiln
