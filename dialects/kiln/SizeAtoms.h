// How a size shares its parts. An atom whose text would be long gets a name instead, which is a
// digest of that text. Atoms therefore compare in constant time, and whatever walks a size visits
// each named atom once, however often it is mentioned.
#pragma once

#include "dialects/kiln/Size.h"

namespace kiln {

inline bool isNamed(const Atom &atom) { return atom.text.starts_with('@'); }

/// Identifies a size as `str` does, but leaves out the definitions of names.
std::string briefText(const Size &size);

/// A function of `a` and `b`, with no bounds, and not simplified.
Atom functionAtom(Atom::Kind kind, const Size &a, const Size &b);

/// `size` as one atom, which products do not multiply out. That atom is a division by 1.
Size enclose(const Size &size);
inline bool isEnclosure(const Atom &atom) {
  return atom.kind == Atom::Kind::FloorDiv && atom.operands[1] == 1;
}

/// Rebuilds `size` from the inside out. `replacement` gets each atom, and what it has become with
/// its new operands.
Size rewriteAtoms(const Size &size,
                  llvm::function_ref<Size(const Atom &atom, const Size &rebuilt)> replacement);

} // namespace kiln
