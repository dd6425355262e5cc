/* Kiln's runtime: loads a compiled model and runs it. The manual is runtime.md, which is installed
 * in share/doc/kiln.
 *
 * A model is immutable, and any number of threads may use it at once. A context belongs to one
 * thread at a time, though any may cancel or trim it. Structs named `*_info` are made by the
 * runtime alone, and may gain fields at their end. */
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A function that fails leaves its results untouched. Later releases may add statuses. */
typedef int32_t kiln_status;
enum {
  KILN_OK = 0,
  KILN_INVALID_ARGUMENT = 1, /* Such as an input or a weight of the wrong shape. */
  KILN_IO_ERROR = 2,
  KILN_BAD_FILE = 3,    /* Damaged, or of another kind. */
  KILN_UNSUPPORTED = 4, /* Made for another CPU, or by a newer release. */
  KILN_RUN_FAILED = 5,  /* The model refused its data, such as an index out of range. */
  KILN_OUT_OF_MEMORY = 6,
  KILN_CANCELLED = 7,
  KILN_TIMED_OUT = 8
};

/* The message of the calling thread's latest failure, valid until its next one. */
const char *kiln_last_error(void);

/* The release, such as "0.1.0". */
const char *kiln_version(void);

typedef int32_t kiln_dtype;
enum {
  KILN_BOOL = 0, /* One byte, 0 or 1. */
  KILN_U8 = 1,
  KILN_I8 = 2,
  KILN_I16 = 3,
  KILN_I32 = 4,
  KILN_I64 = 5,
  KILN_F16 = 6,
  KILN_BF16 = 7,
  KILN_F32 = 8,
  KILN_F64 = 9
};

/* Dense, row-major and aligned for its elements. For a model on a GPU, the data of an input, or
 * from an output allocator, may be the device's: if aligned to 16 bytes, it is used in place. */
typedef struct kiln_tensor {
  void *data;
  const int64_t *shape;
  int32_t rank;
  kiln_dtype dtype;
} kiln_tensor;

/* ---- External kernels. The manual is docs/offloading.md. ---- */

/* Reads `inputs`, and fills the data of `outputs`, which Kiln has allocated. A number arrives as a
 * 0-dim i64, f64 or bool. A result other than 0 fails the run. It is called on the thread that
 * called `kiln_run`, so several contexts may be in it at once. */
typedef int32_t (*kiln_kernel)(const kiln_tensor *inputs, size_t input_count, kiln_tensor *outputs,
                               size_t output_count);

/* Supplies `symbol` to the models that are loaded from now on, and with NULL, withdraws it. A
 * model whose kernels have not all been supplied fails to load. */
kiln_status kiln_register_kernel(const char *symbol, kiln_kernel kernel);

/* ---- Models ---- */

typedef struct kiln_model kiln_model;

/* Maps and verifies an artifact, which is code: load only what you trust. Here and below,
 * `threads` may be 0 for as many as the process is allowed, and the path "-" is standard input or
 * output. */
kiln_status kiln_model_load(const char *path, int32_t threads, kiln_model **model);

/* The same for a model that was compiled for a GPU, with the number of the visible GPU to run on.
 * `kiln_model_load` takes number 0. A model that is bound from this one uses the same GPU. */
kiln_status kiln_model_load_on_device(const char *path, int32_t device, int32_t threads,
                                      kiln_model **model);

/* The same as `kiln_model_load`, for an artifact's bytes at any address. They are copied, and may
 * then be freed, unless they are constants of the program, as those of `--emit obj` are. */
kiln_status kiln_model_load_memory(const void *data, size_t size, int32_t threads,
                                   kiln_model **model);

/* Makes a model with other weights, and leaves `model` as it is. `names` are `state_dict` names;
 * `prefix`, or NULL, is what the model's names have in front of them. Any floating dtype serves
 * for any other, and no tensor is retained. Parameters that are left out keep their values, with a
 * warning on standard error. */
kiln_status kiln_model_bind(const kiln_model *model, const char *const *names,
                            const kiln_tensor *tensors, size_t count, const char *prefix,
                            int32_t threads, kiln_model **bound);

enum { KILN_BIND_ALLOW_MISSING = 1, KILN_BIND_ALLOW_UNKNOWN = 2 };

/* The same, but it prints nothing. A parameter that is left out is an error, as is a name that the
 * model does not have, unless `flags` allows it. */
kiln_status kiln_model_bind_checked(const kiln_model *model, const char *const *names,
                                    const kiln_tensor *tensors, size_t count, const char *prefix,
                                    uint32_t flags, int32_t threads, kiln_model **bound);

enum { KILN_SAVE_WITHOUT_WEIGHTS = 1 };

/* Replaces `path` atomically. `flags` is 0 or `KILN_SAVE_WITHOUT_WEIGHTS`. */
kiln_status kiln_model_save(const kiln_model *model, const char *path, uint32_t flags);

/* Contexts and bound models keep what they need, so a model may be freed before them. */
void kiln_model_free(kiln_model *model);

/* ---- What a model says about itself. All of it lives as long as the model. ---- */

typedef struct kiln_method_info {
  const char *name;
  size_t input_count;
  size_t output_count;
} kiln_method_info;

typedef struct kiln_tensor_info {
  const char *name;
  kiln_dtype dtype;
  int32_t rank;
  const int64_t *shape;          /* -1 for a size that is known only at run time. */
  const char *const *size_names; /* Per dimension: NULL for a fixed size. */
  const char *const *aliases;    /* A tied parameter's other names, ending in NULL. */
  bool written;                  /* Whether the method writes to this input. */
} kiln_tensor_info;

/* Each returns NULL past the last one. */
const kiln_method_info *kiln_model_method(const kiln_model *model, size_t method);
const kiln_tensor_info *kiln_model_input(const kiln_model *model, size_t method, size_t index);
const kiln_tensor_info *kiln_model_output(const kiln_model *model, size_t method, size_t index);
const kiln_tensor_info *kiln_model_parameter(const kiln_model *model, size_t index);

kiln_status kiln_model_find_method(const kiln_model *model, const char *name, size_t *method);

/* The above and more, as the JSON that `kiln-run --describe` prints. */
kiln_status kiln_model_describe(const kiln_model *model, const char **json);

/* ---- Running ---- */

typedef struct kiln_context kiln_context;

/* A context holds outputs and state. Its runs borrow working memory, and up to `threads` threads,
 * from the process. If it is idle, and not for a GPU, it works in the child of a `fork`. */
kiln_status kiln_context_create(const kiln_model *model, int32_t threads, kiln_context **context);
void kiln_context_free(kiln_context *context);

/* Runs a method on `inputs`, in their order. `*outputs` becomes an array of the method's
 * `output_count` tensors, which are valid until the context's next run and may be its inputs. */
kiln_status kiln_run(kiln_context *context, size_t method, const kiln_tensor *inputs,
                     size_t input_count, const kiln_tensor **outputs);

/* Has the run under way fail soon, with `KILN_CANCELLED`, and does nothing if there is none. It
 * does not wait. Any thread may call it, and so may a signal handler. */
void kiln_context_cancel(kiln_context *context);

/* A later run that takes longer than `seconds` fails with `KILN_TIMED_OUT`. 0 is no limit. */
kiln_status kiln_context_set_timeout(kiln_context *context, double seconds);

/* A later run that needs more than `bytes` of working memory and outputs fails with
 * `KILN_OUT_OF_MEMORY`, before it takes them. 0 is no limit. */
void kiln_context_set_memory_limit(kiln_context *context, size_t bytes);

/* Gives back the context's spare memory, and the process's idle working memory and threads. State
 * and the latest outputs stay. Any thread may call it, and runs under way keep what they use. */
void kiln_context_trim(kiln_context *context);

/* The buffers and attributes that methods change last from one run of a context to the next, and
 * a run that fails leaves them alone. This gives them their first values again. */
void kiln_context_reset_state(kiln_context *context);

/* Makes the random numbers of the runs that follow repeatable. Until then, each context has an
 * unpredictable seed of its own. */
void kiln_context_seed(kiln_context *context, uint64_t seed);

/* Returns memory for an output, aligned for its elements and apart from the inputs, or NULL to
 * fail the run. `bytes` is never 0. It is called on the thread that called `kiln_run`. */
typedef void *(*kiln_output_allocator)(void *user, size_t output, size_t bytes);

/* Makes the outputs' data the caller's, to keep and to free, also after a run that fails. NULL
 * gives them back to the context. */
void kiln_context_set_output_allocator(kiln_context *context, kiln_output_allocator allocator,
                                       void *user);

/* A place in the model that launches a kernel. */
typedef struct kiln_site_info {
  const char *kernel;
  const char *module_path;
  int64_t flops, bytes;          /* Of one launch; 0 where they depend on run-time sizes. */
  int64_t launches, nanoseconds; /* Totals since profiling was last turned on. */
} kiln_site_info;

void kiln_context_set_profiling(kiln_context *context, bool enabled);

/* NULL past the last site. Valid until the next call with this context. */
const kiln_site_info *kiln_context_site(kiln_context *context, size_t site);

#ifdef __cplusplus
}
#endif

#endif
