// The contract between generated code and the runtime. Artifacts outlive releases, so nothing
// here changes meaning, and `HostTable` only grows at its end.
#pragma once

#include <cstdint>

namespace kiln::abi {

/// The alignment of the arena, of scratch memory, of reserved buffers and of weights. Inputs and
/// outputs need only the alignment of their elements.
inline constexpr int64_t kAlignment = 64;
inline constexpr int64_t kGpuAlignment = 16;

/// One call of an entry point. Opaque to generated code.
struct Call;

/// How a kernel reports bad data. It starts zeroed; a kernel sets it and returns.
struct Fault {
  /// One more than the index of the message in the launch site's `faults`.
  int64_t code;
  /// Replace `{0}` and `{1}` in the message.
  int64_t values[2];
};

/// Runs one task. `scratch` belongs to the calling thread, and holds nothing between tasks.
using Kernel = void (*)(const void *arguments, int64_t task, void *scratch, Fault *fault);

/// A kernel on a GPU takes the words of its `arguments`, then scratch memory that the whole grid
/// shares, then its `Fault`.
inline constexpr int64_t kAddedGpuParameters = 2;
/// A kernel that `counts` gets so many 32-bit zeros as its scratch memory, and leaves them zero.
inline constexpr int64_t kGpuCounters = 8192;

/// What generated code may ask of the runtime. A function that fails records why and returns null
/// or non-zero; the entry point then returns non-zero at once. Zero bytes get a non-null pointer.
/// In code for a GPU, every tensor is in the GPU's memory. Its inputs and outputs are aligned
/// to `kGpuAlignment`, and the rest to `kAlignment`.
struct HostTable {
  /// The arena, grown to `bytes` if it is smaller. Asked for at most once in a call.
  void *(*arena)(Call *, int64_t bytes);
  /// A buffer for a value whose size is not known when the call starts. The contents are lost
  /// when the same `slot` is reserved again.
  void *(*reserve)(Call *, int64_t slot, int64_t bytes);
  /// The memory of an output. Asked for once per output, in any order.
  void *(*output)(Call *, int64_t index, const int64_t *shape);
  /// Runs tasks `0..tasks` on the thread pool and waits for them. `site` indexes the manifest's
  /// `sites`.
  int64_t (*launch)(Call *, Kernel, const void *arguments, int64_t tasks, int64_t scratchBytes,
                    int64_t site);
  /// Records an error. `{N}` in `message` stands for `values[N]`, for N below `count`.
  void (*fail)(Call *, const char *message, const int64_t *values, int64_t count);
  /// A state as it was when the call began. Its sizes are written to `shape`.
  const void *(*readState)(Call *, int64_t index, int64_t *shape);
  /// Memory for a state's next value, which takes effect if the call succeeds.
  void *(*writeState)(Call *, int64_t index, const int64_t *shape);
  /// Queues one of the manifest's `gpu.kernels`. A fault is reported by a later call, or at the
  /// end.
  int64_t (*launchOnGpu)(Call *, int64_t kernel, const void *arguments, int64_t blocks,
                         int64_t scratchBytes, int64_t site);
  /// Queues a copy between two places that are the same or apart.
  int64_t (*copyOnGpu)(Call *, void *to, const void *from, int64_t bytes);
  /// Waits for what is queued, and copies to the host's memory.
  int64_t (*readFromGpu)(Call *, void *to, const void *from, int64_t bytes);
  /// As `readState`, but the memory may be written to, once `preserve` has saved what it held.
  void *(*editState)(Call *, int64_t index, int64_t *shape);
  /// Makes that memory the state's next value, in place of `writeState`.
  int64_t (*keepState)(Call *, int64_t index, const int64_t *shape);
  /// Grows memory from `reserve` or `editState` to `bytes`, and keeps the first `usedBytes`.
  void *(*extend)(Call *, void *memory, int64_t usedBytes, int64_t bytes);
  /// Saves `count` runs of a tensor, to be put back if the call fails. `offsets` and `run` count
  /// elements. A run that is not within the tensor is left out.
  int64_t (*preserve)(Call *, void *tensor, int64_t bytes, const int64_t *offsets, int64_t count,
                      int64_t run, int64_t elementBytes);
  /// Calls the external kernel of `site`. For each input and then each output, `tensors` has a word
  /// for its address, its dtype, its rank, and each of its sizes.
  int64_t (*callExternal)(Call *, const int64_t *tensors, int64_t inputs, int64_t outputs,
                          int64_t site);
};

/// Code whose loops can run for long exports one of these, zeroed, under the name `kAlarmSymbol`.
/// While `raised` is not zero, those loops call `poll`. If that gives non-zero, a kernel returns
/// at once, and an entry point returns non-zero. A runtime that knows of no alarm never raises it.
struct Alarm {
  int64_t raised;
  int64_t (*poll)();
};
inline constexpr char kAlarmSymbol[] = "kiln_alarm";

/// A method, or a program that prepares one weight. Tensors are dense and row-major, and a bool is
/// one byte. `sizes` follows the method's `sizes`, and `weights` the manifest's `weights`.
using Entry = int64_t (*)(const HostTable *, Call *, void *const *inputs,
                          const void *const *weights, const int64_t *sizes);

} // namespace kiln::abi
