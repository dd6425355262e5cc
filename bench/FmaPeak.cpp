// Prints the fp32 GFLOP/s that N threads reach at best.

#include "tools/kiln-run/Limits.h"

#include <cstdio>
#include <cstdlib>

int main(int argc, char **argv) {
  int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1 || threads > 1024) {
    std::fputs("usage: kiln-fma-peak THREADS\n", stderr);
    return 2;
  }
  std::printf("%.1f\n", kiln::run::measureArithmetic(threads));
}
