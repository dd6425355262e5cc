// What kiln-run says beside its results.
#pragma once

#include <cstdio>
#include <string>

namespace kiln::run {

inline void say(const char *severity, const std::string &message) {
  std::fprintf(stderr, "kiln-run: %s: %s\n", severity, message.c_str());
}

} // namespace kiln::run
