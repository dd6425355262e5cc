/* One executable that holds its model: `predict 0.5 1.5 ...`. The model takes a vector of floats,
 * and the floats of its first output are printed. */
#include <kiln/runtime.h>
#include <stdio.h>
#include <stdlib.h>

/* From `kiln-compile --emit obj -o model.o`. */
extern const unsigned char model_kiln[];
extern const size_t model_kiln_size;

static void print(const kiln_tensor *tensor) {
  int64_t count = 1;
  for (int32_t dim = 0; dim < tensor->rank; ++dim)
    count *= tensor->shape[dim];
  for (int64_t i = 0; tensor->dtype == KILN_F32 && i < count; ++i)
    printf("%.9g\n", ((const float *)tensor->data)[i]);
}

int main(int argc, char **argv) {
  int64_t count = argc - 1;
  float *x = calloc(argc, sizeof *x);
  if (!x)
    abort();
  for (int64_t i = 0; i < count; ++i)
    x[i] = strtof(argv[i + 1], NULL);
  kiln_tensor input = {x, &count, 1, KILN_F32};

  kiln_model *model = NULL;
  kiln_context *context = NULL;
  const kiln_tensor *outputs = NULL;
  int failed = kiln_model_load_memory(model_kiln, model_kiln_size, /*threads=*/0, &model) ||
               kiln_context_create(model, /*threads=*/0, &context) ||
               kiln_run(context, /*method=*/0, &input, 1, &outputs);
  if (failed)
    fprintf(stderr, "error: %s\n", kiln_last_error());
  else
    print(&outputs[0]);
  kiln_context_free(context);
  kiln_model_free(model);
  free(x);
  return failed;
}
