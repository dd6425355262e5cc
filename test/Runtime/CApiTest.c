/* kiln-test-c-api TOY COPY: uses the shared library from C, as a server would. */
#include "kiln/runtime.h"
#include "test/Runtime/Expect.h"

#include <pthread.h>
#include <string.h>

#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(kiln_last_error(), text))

enum { kMaxRows = 64, kCallers = 8 };

/* Runs `forward` on `rows` copies of the id 3 and of x = 0. */
static const kiln_tensor *runForward(kiln_context *context, int64_t rows) {
  int64_t ids[kMaxRows], shape[] = {rows, 2};
  float x[kMaxRows][2] = {{0}};
  for (int i = 0; i < rows; ++i)
    ids[i] = 3;
  kiln_tensor inputs[] = {{ids, shape, 1, KILN_I64}, {x, shape, 2, KILN_F32}};
  const kiln_tensor *outputs;
  EXPECT(kiln_run(context, 0, inputs, 2, &outputs) == KILN_OK);
  EXPECT(outputs[0].rank == 2 && outputs[0].shape[0] == rows && outputs[0].dtype == KILN_F32);
  EXPECT(outputs[1].rank == 0 && *(int64_t *)outputs[1].data == rows);
  return outputs;
}

static void *serve(void *model) {
  kiln_context *context;
  EXPECT(kiln_context_create(model, 2, &context) == KILN_OK);
  for (int call = 0; call < 10000 / kCallers; ++call) {
    int64_t rows = call * 7 % kMaxRows;
    const float *result = runForward(context, rows)[0].data;
    for (int i = 0; i < rows; ++i)
      EXPECT(result[2 * i] == 6 * 8 && result[2 * i + 1] == 7 * 14);
  }
  kiln_context_free(context);
  return NULL;
}

static void testThreads(kiln_model *model) {
  pthread_t callers[kCallers];
  for (int i = 0; i < kCallers; ++i)
    EXPECT(pthread_create(&callers[i], NULL, serve, model) == 0);
  for (int i = 0; i < kCallers; ++i)
    pthread_join(callers[i], NULL);
}

static void testDescription(const kiln_model *model) {
  size_t bump;
  EXPECT(kiln_model_find_method(model, "bump", &bump) == KILN_OK && bump == 2);
  FAILS(kiln_model_find_method(model, "bmup", &bump), KILN_INVALID_ARGUMENT, "no method 'bmup'");
  EXPECT(kiln_model_method(model, 0)->output_count == 2 && !kiln_model_method(model, 4));
  const kiln_tensor_info *x = kiln_model_input(model, 0, 1);
  EXPECT(!strcmp(x->name, "x") && x->rank == 2 && x->shape[0] == -1 && x->shape[1] == 2);
  EXPECT(!strcmp(x->size_names[0], "rows") && !x->size_names[1] && !x->aliases[0]);
  EXPECT(!x->written && kiln_model_input(model, bump, 0)->written);
  EXPECT(kiln_model_output(model, 0, 1)->dtype == KILN_I64 && !kiln_model_output(model, 0, 2));
  const kiln_tensor_info *table = kiln_model_parameter(model, 0);
  EXPECT(!strcmp(table->aliases[0], "net.head") && !table->aliases[1]);
  EXPECT(kiln_model_parameter(model, 4) && !kiln_model_parameter(model, 5));
}

static void testMalformedArguments(kiln_context *context) {
  uint16_t data[4] = {0};
  int64_t length = 2, negative = -1;
  const kiln_tensor *outputs;
  const struct {
    kiln_tensor tensor;
    const char *message;
  } cases[] = {{{data, &length, 1, 77}, "unknown dtype"},
               {{data, &length, -1, KILN_BF16}, "rank -1"},
               {{data, NULL, 1, KILN_BF16}, "null shape"},
               {{data, &negative, 1, KILN_BF16}, "impossible shape"},
               {{NULL, &length, 1, KILN_BF16}, "null data"},
               {{(char *)data + 1, &length, 1, KILN_BF16}, "not aligned"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    FAILS(kiln_run(context, 3, &cases[i].tensor, 1, &outputs), KILN_INVALID_ARGUMENT,
          cases[i].message);
  FAILS(kiln_run(context, 3, NULL, 0, &outputs), KILN_INVALID_ARGUMENT, "takes 1 input, but got 0");
  FAILS(kiln_run(context, 3, NULL, 1, &outputs), KILN_INVALID_ARGUMENT, "'inputs' is null");
  FAILS(kiln_run(context, 4, NULL, 0, &outputs), KILN_INVALID_ARGUMENT, "no method number 4");
  FAILS(kiln_run(NULL, 0, NULL, 0, &outputs), KILN_INVALID_ARGUMENT, "'context' is null");
}

static void testOutputsAsInputs(kiln_context *context) {
  uint16_t data[] = {1, 2, 3};
  int64_t length = 3;
  const kiln_tensor first = {data, &length, 1, KILN_BF16}, *x = &first;
  for (int flips = 1; flips <= 4; ++flips) {
    EXPECT(kiln_run(context, 3, x, 1, &x) == KILN_OK);
    const uint16_t *result = x->data;
    EXPECT(result[0] == (flips % 2 ? 3 : 1) && result[2] == (flips % 2 ? 1 : 3));
  }
}

static void *giveUser(void *user, size_t output, size_t bytes) { return user; }

static void testAllocator(kiln_context *context) {
  uint16_t data[] = {1, 2}, result[2];
  int64_t length = 2;
  const kiln_tensor x = {data, &length, 1, KILN_BF16}, *outputs;
  kiln_context_set_output_allocator(context, giveUser, result);
  EXPECT(kiln_run(context, 3, &x, 1, &outputs) == KILN_OK);
  EXPECT(outputs[0].data == result && result[0] == 2);
  kiln_context_set_output_allocator(context, giveUser, NULL);
  FAILS(kiln_run(context, 3, &x, 1, &outputs), KILN_OUT_OF_MEMORY, "4 bytes for 'output0'");
  kiln_context_set_output_allocator(context, giveUser, data);
  FAILS(kiln_run(context, 3, &x, 1, &outputs), KILN_INVALID_ARGUMENT, "overlaps an input");
  kiln_context_set_output_allocator(context, NULL, NULL);
}

static void testProfile(kiln_context *context) {
  kiln_context_set_profiling(context, true);
  runForward(context, 8);
  runForward(context, 8);
  kiln_context_set_profiling(context, false);
  runForward(context, 8);
  const kiln_site_info *site = kiln_context_site(context, 1);
  EXPECT(!strcmp(site->module_path, "net.mix") && site->launches == 2 && site->nanoseconds > 0);
  EXPECT(!kiln_context_site(context, 3));
}

static void testBinding(const kiln_model *model, const char *copyPath) {
  float table[4][2] = {{0}, {0}, {0}, {1, 1}};
  int64_t shape[] = {4, 2};
  const char *name = "head";
  kiln_tensor tensor = {table, shape, 2, KILN_F32};
  kiln_model *bound, *copy;
  EXPECT(kiln_model_bind(model, &name, &tensor, 1, "net.", 0, &bound) == KILN_OK);
  table[3][0] = 100;
  FAILS(kiln_model_save(bound, copyPath, 2), KILN_INVALID_ARGUMENT, "unknown flags");
  EXPECT(kiln_model_save(bound, copyPath, 0) == KILN_OK);
  kiln_model_free(bound);

  kiln_context *context;
  EXPECT(kiln_model_load(copyPath, 0, &copy) == KILN_OK);
  EXPECT(kiln_context_create(copy, 0, &context) == KILN_OK);
  kiln_model_free(copy);
  EXPECT(*(float *)runForward(context, 1)[0].data == 8);
  kiln_context_free(context);
}

static void testCheckedBinding(const kiln_model *model) {
  double values[2] = {1, 2};
  int64_t size = 2;
  const char *names[] = {"net.scale", "net.gain", "extra"};
  kiln_tensor tensor = {values, &size, 1, KILN_F64}, tensors[] = {tensor, tensor, tensor};
  kiln_model *bound = NULL;
  FAILS(kiln_model_bind_checked(model, names, tensors, 2, NULL, 0, 0, &bound),
        KILN_INVALID_ARGUMENT, "no value is given for 'net.table', 'net.shift'");
  FAILS(kiln_model_bind_checked(model, names, tensors, 3, NULL, KILN_BIND_ALLOW_MISSING, 0, &bound),
        KILN_INVALID_ARGUMENT, "no parameter named 'extra'");
  FAILS(kiln_model_bind_checked(model, names, tensors, 3, NULL, 4, 0, &bound),
        KILN_INVALID_ARGUMENT, "unknown flags");
  uint32_t flags = KILN_BIND_ALLOW_MISSING | KILN_BIND_ALLOW_UNKNOWN;
  EXPECT(!bound &&
         kiln_model_bind_checked(model, names, tensors, 3, NULL, flags, 0, &bound) == KILN_OK);

  kiln_context *context;
  EXPECT(kiln_context_create(bound, 0, &context) == KILN_OK);
  EXPECT(*(float *)runForward(context, 1)[0].data == 6 * (1 * 1 + 5));
  kiln_context_free(context);
  kiln_model_free(bound);
}

static void testLoadingFromMemory(const char *path) {
  static char buffer[1 << 20];
  char *odd = buffer + 1;
  FILE *file = fopen(path, "rb");
  size_t size = fread(odd, 1, sizeof buffer - 1, file);
  fclose(file);

  kiln_model *model;
  kiln_context *context;
  FAILS(kiln_model_load_memory(NULL, size, 1, &model), KILN_INVALID_ARGUMENT, "'data' is null");
  FAILS(kiln_model_load_memory(NULL, 0, 1, &model), KILN_BAD_FILE, "not a Kiln artifact");
  FAILS(kiln_model_load_memory(odd, size - 1, 1, &model), KILN_BAD_FILE, "truncated");
  EXPECT(kiln_model_load_memory(odd, size, 1, &model) == KILN_OK);
  memset(buffer, 0, sizeof buffer);
  EXPECT(kiln_context_create(model, 1, &context) == KILN_OK);
  EXPECT(*(float *)runForward(context, 1)[0].data == 6 * 8);
  kiln_context_free(context);
  kiln_model_free(model);
}

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  kiln_model *model = NULL;
  kiln_context *context;
  FAILS(kiln_model_load("", 0, &model), KILN_IO_ERROR, "cannot read");
  FAILS(kiln_model_load("/proc/self/exe", 0, &model), KILN_BAD_FILE, "not a Kiln artifact");
  EXPECT(!model && kiln_model_load(argv[1], 0, &model) == KILN_OK);
  FAILS(kiln_context_create(model, -1, &context), KILN_INVALID_ARGUMENT, "-1 threads");
  EXPECT(kiln_context_create(model, 0, &context) == KILN_OK);

  testDescription(model);
  testMalformedArguments(context);
  testOutputsAsInputs(context);
  testAllocator(context);
  testProfile(context);
  testBinding(model, argv[2]);
  testCheckedBinding(model);
  testThreads(model);
  testLoadingFromMemory(argv[1]);
  kiln_context_free(context);
  kiln_model_free(model);
  return 0;
}
