"""Prints DEPTH functions, each of which calls the next CALLS times."""

import sys

depth, calls = map(int, sys.argv[1:])
for level in range(depth):
    body = f"call @f{level + 1}() : () -> ()\n" * calls if level + 1 < depth else ""
    check = 'kiln.check <1> else "" <>'
    print(f"func.func {'private' if level else ''} @f{level}() {{\n{body}{check}\nreturn\n}}")
