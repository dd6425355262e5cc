// Prints the fp32 GFLOP/s that N threads reach on independent fused multiply-adds.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// Enough chains to hide the latency of every FMA unit, and few enough to stay in registers.
#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 24 };
#elif defined(__AVX__)
enum { kLanes = 8, kChains = 12 };
#elif defined(__aarch64__)
enum { kLanes = 4, kChains = 24 };
#else
enum { kLanes = 4, kChains = 12 };
#endif
enum { kSteps = 20 * 1000 * 1000, kMaxThreads = 1024 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

// Volatile values keep the compiler from folding, merging or dropping the chains.
static volatile Vector opaque;
static _Thread_local volatile Vector sink;

static void *multiplyAndAdd(void *unused) {
  const Vector scale = opaque + 0.5f, offset = opaque + 1.0f;
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i)
    chains[i] = opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i)
      chains[i] = chains[i] * scale + offset;
  }
  for (int i = 0; i < kChains; ++i)
    sink = chains[i];
  return NULL;
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
  const int count = argc == 2 ? atoi(argv[1]) : 0;
  if (count < 1 || count > kMaxThreads) {
    fprintf(stderr, "usage: kiln-fma-peak THREADS\n");
    return 2;
  }
  pthread_t threads[kMaxThreads];
  const double start = seconds();
  for (int i = 1; i < count; ++i) {
    if (pthread_create(&threads[i], NULL, multiplyAndAdd, NULL) != 0) {
      fprintf(stderr, "error: cannot start %d threads\n", count);
      return 1;
    }
  }
  multiplyAndAdd(NULL);
  for (int i = 1; i < count; ++i)
    pthread_join(threads[i], NULL);
  printf("%.1f\n", 2e-9 * kLanes * kChains * kSteps * count / (seconds() - start));
  return 0;
}
