#!/usr/bin/env bash
# Builds the runtime alone under sanitizers, in FOLDER, and exercises it. Needs libclang-rt-22-dev.
#   scripts/sanitize.sh threads FOLDER          8 threads and 10,000 calls, under TSan
#   scripts/sanitize.sh fuzz FOLDER [SECONDS]   each fuzzer, under ASan and UBSan (default: 600)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
folder=${2:?usage: sanitize.sh threads|fuzz FOLDER [SECONDS]}

build() {
  cmake -S "$root" -B "$folder" -G Ninja -DKILN_BUILD_COMPILER=OFF -DKILN_SANITIZE="$1" \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 >/dev/null
  cmake --build "$folder" --target kiln-make-toy "${@:2}"
  cd "$folder"
}

case $1 in
  threads)
    build thread kiln-test-c-api
    bin/kiln-make-toy toy.kiln
    bin/kiln-test-c-api toy.kiln copy.kiln
    ;;
  fuzz)
    build address,undefined,fuzzer-no-link kiln-fuzz-{artifact,options,tensor-file}
    mkdir -p corpus/{artifact,options,tensor-file}
    bin/kiln-make-toy corpus/artifact/toy
    printf '%s\n' a.kiln --inputs=in --outputs out --threads 2 --describe >corpus/options/seed
    python3 "$root/test/Fuzz/seed_tensor_files.py" corpus/tensor-file
    for name in artifact options tensor-file; do
      "bin/kiln-fuzz-$name" -max_total_time="${3:-600}" "corpus/$name"
    done
    ;;
  *) echo "sanitize.sh: no task named $1" >&2; exit 2 ;;
esac
