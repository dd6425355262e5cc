/* The toy accelerator's run-time half. A real one would hand the program to a driver. */

#include "Toy.h"

#include <kiln/runtime.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  float *data;
  int64_t n, c, h, w;
} Image;

static size_t count(Image x) { return x.n * x.c * x.h * x.w; }

static Image zeros(int64_t n, int64_t c, int64_t h, int64_t w) {
  return (Image){calloc(n * c * h * w + 1, sizeof(float)), n, c, h, w};
}

/* A dimension of size 1 is broadcast. */
static float *at(Image x, int64_t n, int64_t c, int64_t h, int64_t w) {
  return x.data + ((n % x.n * x.c + c % x.c) * x.h + h % x.h) * x.w + w % x.w;
}

/* Copies what each tap of the filter sees into a plane of its own. */
static void unfold(Image x, int64_t n, Image filter, const ToyInstruction *op, Image planes) {
  float *next = planes.data;
  for (int64_t tap = 0; tap < planes.c; ++tap)
    for (int64_t h = 0; h < planes.h; ++h)
      for (int64_t w = 0; w < planes.w; ++w) {
        int64_t row = h * op->stride[0] + tap / filter.w % filter.h - op->padding[0];
        int64_t column = w * op->stride[1] + tap % filter.w - op->padding[1];
        bool inside = row >= 0 && row < x.h && column >= 0 && column < x.w;
        *next++ = inside ? *at(x, n, tap / (filter.h * filter.w), row, column) : 0;
      }
}

static Image convolve(Image x, Image filter, const ToyInstruction *op) {
  int64_t h = (x.h + 2 * op->padding[0] - filter.h) / op->stride[0] + 1;
  int64_t w = (x.w + 2 * op->padding[1] - filter.w) / op->stride[1] + 1;
  Image planes = zeros(1, filter.c * filter.h * filter.w, h, w);
  Image y = planes.data ? zeros(x.n, filter.n, h, w) : planes;
  for (int64_t n = 0; y.data && n < y.n; ++n) {
    unfold(x, n, filter, op, planes);
    for (int64_t c = 0; c < y.c; ++c) {
      float *restrict sums = at(y, n, c, 0, 0);
      for (int64_t tap = 0; tap < planes.c; ++tap)
        for (int64_t i = 0; i < h * w; ++i)
          sums[i] += filter.data[c * planes.c + tap] * planes.data[tap * h * w + i];
    }
  }
  free(planes.data);
  return y;
}

static int64_t joint(int64_t a, int64_t b) { return a == 1 ? b : a; }

static Image combine(Image a, Image b, int32_t opcode) {
  Image y = zeros(joint(a.n, b.n), joint(a.c, b.c), joint(a.h, b.h), joint(a.w, b.w));
  for (size_t i = 0; y.data && i < count(y); ++i) {
    int64_t w = i % y.w, h = i / y.w % y.h, c = i / y.w / y.h % y.c, n = i / y.w / y.h / y.c;
    float p = *at(a, n, c, h, w), q = *at(b, n, c, h, w);
    y.data[i] = opcode == TOY_ADD ? p + q : p > q || isnan(p) ? p : q;
  }
  return y;
}

static Image execute(const ToyInstruction *op, const Image *values, kiln_tensor *outputs) {
  if (op->opcode == TOY_CONV)
    return convolve(values[op->a], values[op->b], op);
  if (op->opcode == TOY_ADD || op->opcode == TOY_MAX)
    return combine(values[op->a], values[op->b], op->opcode);
  if (op->opcode == TOY_OUTPUT)
    memcpy(outputs[op->b].data, values[op->a].data, count(values[op->a]) * sizeof(float));
  Image constant = zeros(1, 1, 1, 1);
  if (constant.data)
    *constant.data = op->constant;
  return constant;
}

/* The first input is the program, and the rest are its arguments. */
int32_t toy_run(const kiln_tensor *inputs, size_t input_count, kiln_tensor *outputs,
                size_t output_count) {
  const ToyInstruction *program = inputs[0].data;
  size_t arguments = input_count - 1, length = inputs[0].shape[0] / sizeof *program;
  Image *values = calloc(arguments + length, sizeof *values);
  bool hasMemory = values != NULL;
  for (size_t i = 0; hasMemory && i < arguments; ++i) {
    const int64_t *shape = inputs[i + 1].shape;
    values[i] = (Image){inputs[i + 1].data, shape[0], shape[1], shape[2], shape[3]};
  }
  for (size_t i = 0; hasMemory && i < length; ++i) {
    values[arguments + i] = execute(&program[i], values, outputs);
    hasMemory = values[arguments + i].data != NULL;
  }
  for (size_t i = 0; values && i < length; ++i)
    free(values[arguments + i].data);
  free(values);
  return hasMemory ? 0 : 1;
}
