#include "lib/Runtime/Base/Threads.h"

#include <cerrno>
#include <climits>
#include <csignal>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utility>

namespace kiln::runtime {

bool sleepWhile(const void *word, uint32_t value, std::optional<Clock::duration> timeout) {
  int64_t nanoseconds = std::chrono::nanoseconds(timeout.value_or(Clock::duration())).count();
  timespec limit = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  return syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, timeout ? &limit : nullptr) == 0 ||
         errno != ETIMEDOUT;
}

void wakeAll(const void *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

bool BackgroundThread::start(const char *name, const CpuSet &cpus, void *(*body)(void *),
                             void *argument) {
  // A thread inherits the mask.
  sigset_t blocked, original;
  sigfillset(&blocked);
  for (int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
    sigdelset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  pthread_t thread;
  bool hasStarted = pthread_create(&thread, nullptr, body, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  if (hasStarted) {
    handle = thread;
    pthread_setname_np(thread, name);
    setAffinity(thread, cpus);
  }
  return hasStarted;
}

void BackgroundThread::join() {
  if (handle)
    pthread_join(*std::exchange(handle, std::nullopt), nullptr);
}

} // namespace kiln::runtime
