#include "kiln/runtime.h"
#include "tools/kiln-run/Execute.h"

#include <csignal>
#include <cstdio>

int main(int argc, char **argv) {
  using namespace kiln::run;
  // A file that grows past its limit is an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    Options options = parseOptions({argv + 1, argv + argc});
    if (options.help)
      std::fputs(helpText().c_str(), stdout);
    else if (options.version)
      std::printf("kiln-run %s\n", kiln_version());
    else
      execute(options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      throw std::runtime_error("cannot write to standard output");
    return 0;
  } catch (const UsageError &error) {
    std::fprintf(stderr, "kiln-run: error: %s\nSee kiln-run --help.\n", error.what());
    return 2;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "kiln-run: error: %s\n", error.what());
    return 1;
  }
}
