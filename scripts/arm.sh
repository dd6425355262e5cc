# Builds the runtime for AArch64, and runs it under qemu. Sourced by ./dev, after setup.sh.

arm_packages=(libstdc++-12-dev-arm64-cross)
# Where the C and C++ libraries then are.
arm_prefix=/usr/aarch64-linux-gnu

# unpack_arm_packages FOLDER PACKAGE...: the files of Debian's arm64 packages, unless FOLDER is
# there already. apt gets lists of its own, so the system needs no second architecture.
unpack_arm_packages() (
  local folder=$1 scratch package
  shift
  [[ -d $folder ]] && return
  echo "dev: unpacking $* for arm64 in $folder"
  mkdir -p "$(dirname "$folder")"
  scratch=$(mktemp -d "$folder.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  mkdir -p lists/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$scratch/lists"
    -o Dir::State::Status=/dev/null -o Dir::Cache="$scratch")
  # One unreachable source need not be one that these packages come from.
  "${apt[@]}" update || true
  "${apt[@]}" download "$@"
  for package in *.deb; do dpkg-deb --extract "$package" files; done
  # Another ./dev may have finished first.
  mv -T files "$folder" 2>/dev/null || [[ -d $folder ]]
)

# build_for_arm FOLDER TARGET...
build_for_arm() (
  local tree=$1 zlib=$cache/arm64-zlib
  shift
  mkdir -p "$tree"
  exec 9>"$tree/lock"
  flock 9
  apt_install "${system_packages[@]}" "${arm_packages[@]}"
  unpack_arm_packages "$zlib" zlib1g-dev
  [[ -f $tree/build.ninja ]] ||
    cmake -S "$root" -B "$tree" -G Ninja --toolchain "$root/cmake/AArch64Toolchain.cmake" \
      -DKILN_BUILD_COMPILER=OFF -DKILN_WARNINGS_AS_ERRORS=ON -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
      -DCMAKE_DISABLE_FIND_PACKAGE_Python=ON -DZLIB_ROOT="$zlib/usr" -DZLIB_USE_STATIC_LIBS=ON
  local log
  log=$(ninja -C "$tree" -j "${KILN_JOBS:-$(nproc)}" "$@") || fail "$log"
)

# run_on_arm ARGS: kiln-run. QEMU_CPU picks the CPU, and the default has every feature.
run_on_arm() {
  local tree=$build_dir/aarch64
  build_for_arm "$tree" kiln-run kiln_simulator >&2
  exec qemu-aarch64 -L "$arm_prefix" "$tree/bin/kiln-run" "$@"
}
