/* The kernel that add_norm.py calls. Its operands have the ranks and dtypes of that file's
 * examples. */

#include "kiln/runtime.h"

#include <math.h>

int32_t add_norm(const kiln_tensor *inputs, size_t input_count, kiln_tensor *outputs,
                 size_t output_count) {
  if (input_count != 5 || output_count != 2 || inputs[0].rank != 2)
    return 1;
  const float *x = inputs[0].data, *residual = inputs[1].data;
  const float *weight = inputs[2].data, *bias = inputs[3].data;
  const double epsilon = *(const double *)inputs[4].data;
  float *total = outputs[0].data, *normal = outputs[1].data;
  const int64_t rows = inputs[0].shape[0], width = inputs[0].shape[1];

  for (int64_t row = 0; row < rows; ++row) {
    double mean = 0, variance = 0;
    for (int64_t i = 0; i < width; ++i)
      mean += total[i] = x[i] + residual[i];
    mean /= (double)width;
    for (int64_t i = 0; i < width; ++i)
      variance += (total[i] - mean) * (total[i] - mean);
    const double scale = 1 / sqrt(variance / (double)width + epsilon);
    for (int64_t i = 0; i < width; ++i)
      normal[i] = (float)((total[i] - mean) * scale) * weight[i] + bias[i];
    x += width, residual += width, total += width, normal += width;
  }
  return 0;
}
