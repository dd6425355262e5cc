/* Serves one model from several threads: `serve MODEL.kiln`. The model is shared, and each thread
 * has a context. Here the requests are zeros, whose named sizes go from 1 to 8. */
#include <kiln/runtime.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { kThreads = 4, kRequests = 25, kMaxRank = 64, kWidestElement = 8 };

typedef struct Worker {
  pthread_t thread;
  const kiln_model *model;
  int served;
} Worker;

static kiln_status serveOne(const kiln_model *model, kiln_context *context, int64_t namedSize) {
  size_t count = kiln_model_method(model, 0)->input_count;
  kiln_tensor *inputs = calloc(count + 1, sizeof *inputs);
  int64_t (*shapes)[kMaxRank] = calloc(count + 1, sizeof *shapes);
  if (!inputs || !shapes)
    abort();
  for (size_t i = 0; i < count; ++i) {
    const kiln_tensor_info *info = kiln_model_input(model, 0, i);
    size_t elements = 1;
    for (int32_t dim = 0; dim < info->rank; ++dim) {
      shapes[i][dim] = info->shape[dim] < 0 ? namedSize : info->shape[dim];
      elements *= (size_t)shapes[i][dim];
    }
    inputs[i] = (kiln_tensor){calloc(elements, kWidestElement), shapes[i], info->rank, info->dtype};
  }

  /* The outputs are valid until this context's next run. */
  const kiln_tensor *outputs = NULL;
  kiln_status status = kiln_run(context, 0, inputs, count, &outputs);

  for (size_t i = 0; i < count; ++i)
    free(inputs[i].data);
  free(shapes);
  free(inputs);
  return status;
}

static void *work(void *argument) {
  Worker *worker = argument;
  kiln_context *context = NULL;
  /* The workers already fill the CPUs, so each call uses only its own thread. */
  kiln_status status = kiln_context_create(worker->model, /*threads=*/1, &context);
  while (status == KILN_OK && worker->served < kRequests) {
    status = serveOne(worker->model, context, 1 + worker->served % 8);
    worker->served += status == KILN_OK;
  }
  if (status != KILN_OK)
    fprintf(stderr, "error: %s\n", kiln_last_error());
  kiln_context_free(context);
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: serve MODEL.kiln\n");
    return 2;
  }
  kiln_model *model = NULL;
  if (kiln_model_load(argv[1], /*threads=*/0, &model) != KILN_OK) {
    fprintf(stderr, "error: %s\n", kiln_last_error());
    return 1;
  }
  Worker workers[kThreads];
  for (int i = 0; i < kThreads; ++i) {
    workers[i] = (Worker){.model = model};
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
      abort();
  }
  int served = 0;
  for (int i = 0; i < kThreads; ++i) {
    pthread_join(workers[i].thread, NULL);
    served += workers[i].served;
  }
  kiln_model_free(model);
  printf("served %d requests on %d threads\n", served, kThreads);
  return served != kThreads * kRequests;
}
