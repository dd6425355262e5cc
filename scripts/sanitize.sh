#!/usr/bin/env bash
# Builds the runtime alone under sanitizers, in FOLDER, and exercises it. Needs libclang-rt-22-dev.
#   scripts/sanitize.sh threads FOLDER [SECONDS]
#       8 threads make 10,000 calls, then call, cancel, trim and rebind, under TSan (default: 60)
#   scripts/sanitize.sh fuzz FOLDER [SECONDS [NAME...]]
#       each fuzzer, or those named, under ASan and UBSan (default: 600 seconds each)
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
folder=${2:?usage: sanitize.sh threads|fuzz FOLDER [SECONDS]}

build() {
  cmake -S "$root" -B "$folder" -G Ninja -DKILN_BUILD_COMPILER=OFF -DKILN_SANITIZE="$1" \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 >/dev/null
  cmake --build "$folder" --target kiln-make-toy "${@:2}"
  cd "$folder"
}

project_python() {
  if python3 -c 'import kiln' 2>/dev/null; then python3 "$@"; else "$root/dev" python "$@"; fi
}

case $1 in
  threads)
    build thread kiln-test-{c-api,serve}
    bin/kiln-make-toy toy.kiln
    bin/kiln-test-c-api toy.kiln copy.kiln
    project_python "$root/test/Runtime/write_serving_case.py" "$PWD"
    bin/kiln-test-serve encoder.kiln cases.safetensors steady
    bin/kiln-test-serve encoder.kiln cases.safetensors chaos "${3:-60}"
    ;;
  fuzz)
    names=("${@:4}")
    ((${#names[@]})) || names=(artifact tensor-file run-options compile-options export)
    build address,undefined,fuzzer-no-link "${names[@]/#/kiln-fuzz-}"
    mkdir -p corpus/{artifact,tensor-file,run-options,compile-options,export}
    bin/kiln-make-toy corpus/artifact/toy
    cp "$root"/test/Compatibility/Inputs/*/*.kiln corpus/artifact
    project_python "$root/test/Fuzz/seed_tensor_files.py" "$PWD/corpus/tensor-file"
    python3 "$root/test/Fuzz/seed_exports.py" corpus/export
    printf '%s\n' a.kiln --inputs=in --outputs out --threads 2 --describe >corpus/run-options/seed
    printf '%s\n' --input x=xs.0:n,3:f32 --dim=n=1..8 --const k=2 --precision fp16 \
      >corpus/compile-options/seed
    for name in "${names[@]}"; do
      flags=(-max_total_time="${3:-600}")
      [[ $name != *-options ]] || flags+=(-dict="$root/test/Fuzz/flags.dict" -close_fd_mask=2)
      "bin/kiln-fuzz-$name" "${flags[@]}" "corpus/$name"
    done
    ;;
  *) echo "sanitize.sh: no task named $1" >&2; exit 2 ;;
esac
