# Builds the wheel that has only the runtime. Sourced by ./dev, after setup.sh and arm.sh.

wheel_tools=(auditwheel==6.8.2 patchelf==0.19.3.0 scikit-build-core==1.2.1)

# build_runtime_wheel [ARCHITECTURE [FOLDER]]: for Debian's Python. It needs no torch.
build_runtime_wheel() {
  local architecture=${1:-$(uname -m)} folder=${2:-$root/dist} tools=$cache/wheel-tools
  local tree=$build_dir/wheel-$architecture
  local defines=(CMAKE_C_COMPILER=clang-22 CMAKE_CXX_COMPILER=clang++-22
    CMAKE_CXX_COMPILER_LAUNCHER=ccache)
  [[ $architecture == "$(uname -m)" || $architecture == aarch64 ]] ||
    fail "a wheel is for $(uname -m) or aarch64, not $architecture"
  apt_install "${system_packages[@]}" python3-dev python3-venv
  [[ -x $tools/bin/pip ]] || /usr/bin/python3 -m venv "$tools"
  "$tools/bin/pip" install -q "${wheel_tools[@]}" "$(grep ^nanobind "$requirements")"
  export PATH=$tools/bin:$llvm_bin:$PATH CMAKE_BUILD_PARALLEL_LEVEL=${KILN_JOBS:-$(nproc)}

  if [[ $architecture != "$(uname -m)" ]]; then
    local files=$cache/arm64-wheel
    apt_install "${arm_packages[@]}"
    unpack_arm_packages "$files" zlib1g-dev "libpython$python_version-dev"
    defines+=(CMAKE_TOOLCHAIN_FILE="$root/cmake/AArch64Toolchain.cmake" ZLIB_ROOT="$files/usr"
      ZLIB_USE_STATIC_LIBS=ON CMAKE_CXX_FLAGS="-idirafter $files/usr/include")
    # The first two name the wheel and the extension, and auditwheel reads the third.
    export _PYTHON_HOST_PLATFORM=linux-aarch64
    export SETUPTOOLS_EXT_SUFFIX=.cpython-${python_version/./}-aarch64-linux-gnu.so
    export AUDITWHEEL_LD_LIBRARY_PATH=$arm_prefix/lib
  fi
  rm -rf "$tree/unrepaired"
  pip wheel -q --no-deps --no-build-isolation --wheel-dir "$tree/unrepaired" \
    --config-settings=build-dir="$tree" "${defines[@]/#/--config-settings=cmake.define.}" \
    "$root/python/runtime-wheel"
  auditwheel repair --plat auto --wheel-dir "$folder" "$tree"/unrepaired/*.whl
}
