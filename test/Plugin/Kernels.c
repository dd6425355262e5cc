/* External kernels for the tests. The library depends on libm, whose functions are no kernels. */

#include <kiln/runtime.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <threads.h>

#define KERNEL(name)                                                                               \
  int32_t name(const kiln_tensor *in, size_t in_count, kiln_tensor *out, size_t out_count)

static int64_t count(kiln_tensor x) {
  int64_t elements = 1;
  for (int32_t dim = 0; dim < x.rank; ++dim)
    elements *= x.shape[dim];
  return elements;
}

static double element(kiln_tensor x, int64_t i) {
  return x.dtype == KILN_F32   ? ((float *)x.data)[i]
         : x.dtype == KILN_F64 ? ((double *)x.data)[i]
         : x.dtype == KILN_I64 ? (double)((int64_t *)x.data)[i]
                               : ((uint8_t *)x.data)[i];
}

int not_a_function = 1;

/* `x * w + offset`, where `w` is as long as a row of `x`. */
KERNEL(scale) {
  if (in_count != 3 || out_count != 1 || in[0].dtype != KILN_F32 || in[1].dtype != KILN_F32 ||
      in[2].dtype != KILN_F64 || in[2].rank != 0 || out[0].dtype != KILN_F32)
    return 1;
  for (int64_t i = 0; i < count(out[0]); ++i)
    ((float *)out[0].data)[i] =
        element(in[0], i) * element(in[1], i % count(in[1])) + element(in[2], 0);
  return 0;
}

/* `a + b`, and its layer norm. */
KERNEL(add_norm) {
  int64_t width = in[0].shape[in[0].rank - 1];
  float *sums = out[0].data, *norms = out[1].data;
  for (int64_t row = 0; row < count(in[0]); row += width) {
    double mean = 0, variance = 0;
    for (int64_t i = row; i < row + width; ++i)
      mean += (sums[i] = element(in[0], i) + element(in[1], i)) / width;
    for (int64_t i = row; i < row + width; ++i)
      variance += (sums[i] - mean) * (sums[i] - mean) / width;
    for (int64_t i = row; i < row + width; ++i)
      norms[i] = (sums[i] - mean) / sqrt(variance + 1e-5);
  }
  return 0;
}

/* Row `i` of its f64 result has the dtype, rank, length and sum of input `i`. The rest is -1. */
KERNEL(report) {
  double (*rows)[4] = out[0].data;
  for (int64_t i = 0; i < count(out[0]); ++i)
    rows[i / 4][i % 4] = -1;
  for (size_t i = 0; i < in_count; ++i) {
    double facts[4] = {in[i].dtype, in[i].rank, count(in[i]), 0};
    for (int64_t j = 0; j < count(in[i]); ++j)
      facts[3] += element(in[i], j);
    memcpy(rows[i], facts, sizeof facts);
  }
  return 0;
}

/* Copies its f32 input, unless that starts with a negative number, which becomes its status. */
KERNEL(picky) {
  memcpy(out[0].data, in[0].data, count(in[0]) * sizeof(float));
  return element(in[0], 0) < 0 ? (int32_t)element(in[0], 0) : 0;
}

/* As `picky`, after it raises the signal whose number its input starts with, unless that is 0. */
KERNEL(interrupt) { return raise((int)element(in[0], 0)) || picky(in, in_count, out, out_count); }

/* As `picky`, after it waits for as many calls as its input starts with. */
KERNEL(meet) {
  static atomic_int arrived;
  int crowd = (int)element(in[0], 0);
  for (int everyone = (arrived++ / crowd + 1) * crowd; arrived < everyone;)
    thrd_sleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
  return picky(in, in_count, out, out_count);
}

KERNEL(lend) {
  out[0].data = in[0].data;
  return 0;
}
