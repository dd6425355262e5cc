// Artifacts outlive releases, so this table only grows.
#include "lib/Runtime/Static/Imports.h"

#include <cmath>
#include <cstring>
#include <map>

namespace kiln::runtime {
namespace {

using Imports = std::map<std::string_view, const void *>;

template <typename Signature>
const void *addressOf(Signature *function) {
  return reinterpret_cast<const void *>(function);
}

template <typename T>
using Unary = T(T);
template <typename T>
using Binary = T(T, T);
template <typename T>
using Ternary = T(T, T, T);
template <typename T>
using Scaling = T(T, int);
template <typename T>
using Paired = void(T, T *, T *);

#define KILN_MATH(Kind, name)                                                                      \
  {#name, addressOf<Kind<double>>(::name)}, { #name "f", addressOf<Kind<float>>(::name##f) }

Imports listImports() {
  return {
      // What `kiln.map` calls.
      KILN_MATH(Unary, exp),
      KILN_MATH(Unary, expm1),
      KILN_MATH(Unary, log),
      KILN_MATH(Unary, log1p),
      KILN_MATH(Unary, log2),
      KILN_MATH(Unary, log10),
      KILN_MATH(Unary, sin),
      KILN_MATH(Unary, cos),
      KILN_MATH(Unary, tan),
      KILN_MATH(Unary, asin),
      KILN_MATH(Unary, acos),
      KILN_MATH(Unary, atan),
      KILN_MATH(Unary, sinh),
      KILN_MATH(Unary, cosh),
      KILN_MATH(Unary, tanh),
      KILN_MATH(Unary, asinh),
      KILN_MATH(Unary, acosh),
      KILN_MATH(Unary, atanh),
      KILN_MATH(Unary, erf),
      KILN_MATH(Unary, erfc),
      KILN_MATH(Unary, lgamma),
      KILN_MATH(Binary, fmod),
      KILN_MATH(Binary, pow),
      KILN_MATH(Binary, atan2),
      KILN_MATH(Binary, hypot),
      KILN_MATH(Binary, nextafter),
      // What LLVM calls where a CPU lacks an instruction, or makes of the calls above.
      KILN_MATH(Unary, floor),
      KILN_MATH(Unary, ceil),
      KILN_MATH(Unary, trunc),
      KILN_MATH(Unary, roundeven),
      KILN_MATH(Unary, rint),
      KILN_MATH(Unary, nearbyint),
      KILN_MATH(Unary, sqrt),
      KILN_MATH(Unary, cbrt),
      KILN_MATH(Unary, exp2),
      KILN_MATH(Unary, exp10),
      KILN_MATH(Binary, fmin),
      KILN_MATH(Binary, fmax),
      KILN_MATH(Ternary, fma),
      KILN_MATH(Scaling, ldexp),
      KILN_MATH(Paired, sincos),
      {"memcpy", addressOf(::memcpy)},
      {"memmove", addressOf(::memmove)},
      {"memset", addressOf(::memset)},
  };
}

} // namespace

const void *findImport(std::string_view name) {
  static const Imports kImports = listImports();
  auto found = kImports.find(name);
  return found == kImports.end() ? nullptr : found->second;
}

} // namespace kiln::runtime
