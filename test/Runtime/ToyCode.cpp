// Stands in for generated code. Toy.json is its manifest.
#include "lib/Runtime/Abi.h"

#include <math.h>
#include <string.h>

using namespace kiln::abi;

#define ENTRY(name)                                                                                \
  extern "C" int64_t name(const HostTable *host, Call *call, void *const *inputs,                  \
                          const void *const *weights, const int64_t *sizes)

template <typename Body>
static int64_t launch(const HostTable *host, Call *call, int64_t site, int64_t tasks, Body body) {
  Kernel kernel = [](const void *closure, int64_t task, void *scratch, Fault *fault) {
    (*static_cast<const Body *>(closure))(task, static_cast<float *>(scratch), *fault);
  };
  return host->launch(call, kernel, &body, tasks, 2 * sizeof(float), site);
}

static const float *floats(const void *data) { return static_cast<const float *>(data); }

/// (table[ids] * factor + sin(x) * 2, {"count": len(ids), "nothing": None})
ENTRY(forward) {
  const int64_t shape[] = {sizes[0], 2};
  auto *rows = static_cast<float *>(host->arena(call, sizes[0] * 2 * sizeof(float)));
  auto *result = static_cast<float *>(host->output(call, 0, shape));
  auto *count = static_cast<int64_t *>(host->output(call, 1, nullptr));
  if (!rows || !result || !count)
    return 1;
  *count = sizes[0];
  auto gather = [=](int64_t row, float *scratch, Fault &fault) {
    int64_t id = static_cast<const int64_t *>(inputs[0])[row];
    if (id < 0 || id >= 4) {
      fault = {1, {id, 4}};
      return;
    }
    memcpy(scratch, floats(weights[0]) + 2 * id, 2 * sizeof(float));
    memcpy(rows + 2 * row, scratch, 2 * sizeof(float));
  };
  auto combine = [=](int64_t i, float *, Fault &) {
    result[i] =
        rows[i] * floats(weights[1])[i % 2] + sinf(floats(inputs[1])[i]) * *floats(weights[2]);
  };
  return launch(host, call, 0, sizes[0], gather) || launch(host, call, 1, 2 * sizes[0], combine);
}

/// (batch["a"] - batch["b"]).repeat(times)
ENTRY(repeat) {
  int64_t times = *static_cast<const int64_t *>(inputs[2]), length = 2 * times;
  if (times < 0) {
    host->fail(call, "cannot repeat {0} times, {1}", &times, 1);
    return 1;
  }
  auto *buffer = static_cast<float *>(host->reserve(call, 3, length * sizeof(float)));
  void *result = buffer ? host->output(call, 0, &length) : nullptr;
  if (!result)
    return 1;
  for (int64_t i = 0; i < length; ++i)
    buffer[i] = floats(inputs[0])[i % 2] - floats(inputs[1])[i % 2];
  memcpy(result, buffer, length * sizeof(float));
  return 0;
}

/// x += step; Result(copies=[{7: x.flip(0)}])
ENTRY(bump) {
  const int64_t length = 3;
  auto *x = static_cast<float *>(inputs[0]);
  auto *flipped = static_cast<float *>(host->output(call, 0, &length));
  if (!flipped)
    return 1;
  for (int64_t i = 0; i < length; ++i)
    flipped[length - 1 - i] = x[i] += floats(inputs[1])[i];
  return 0;
}

/// x.flip(0), for bf16.
ENTRY(flip) {
  auto *flipped = static_cast<uint16_t *>(host->output(call, 0, sizes));
  if (!flipped)
    return 1;
  for (int64_t i = 0; i < sizes[0]; ++i)
    flipped[sizes[0] - 1 - i] = static_cast<const uint16_t *>(inputs[0])[i];
  return 0;
}

/// factor = scale * gain + shift, which must fit in f16.
ENTRY(prepareFactor) {
  const int64_t length = 2;
  auto *factor = static_cast<float *>(host->output(call, 0, &length));
  return !factor || launch(host, call, 2, length, [=](int64_t i, float *, Fault &fault) {
    factor[i] = floats(inputs[0])[i] * floats(inputs[1])[i] + floats(inputs[2])[i];
    if (factor[i] > 65504)
      fault = {1, {i}};
  });
}
