# Installs Kiln's dependencies. Sourced by ./dev, which sets $root.

cache=${KILN_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/kiln}
llvm_bin=/usr/lib/llvm-22/bin
requirements=$root/scripts/requirements.txt
python_version=3.11
torch_version=2.13.0
torchvision_version=0.28.0
cuda_version=13.0.88
system_packages=(
  ca-certificates ccache clang-22 clang-format-22 clang-tidy-22 cmake flatbuffers-compiler git
  libclang-22-dev libflatbuffers-dev liblld-22-dev libmlir-22-dev libxxhash-dev libzstd-dev lld-22
  llvm-22-dev llvm-22-tools mlir-22-tools ninja-build nlohmann-json3-dev qemu-user time zlib1g-dev
)

fail() {
  echo "dev: error: $*" >&2
  exit 1
}

apt_install() {
  command -v dpkg-query >/dev/null || fail "./dev needs Debian; docs/building.md shows plain CMake"
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "$package installed" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "dev: installing ${missing[*]}"
  # One unreachable source need not be one that these packages come from.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

install_system_packages() { apt_install "${system_packages[@]}"; }

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Sets $route (user, conda or pip), $python_env and $python.
choose_python() {
  if [[ -n ${KILN_PYTHON:-} ]]; then
    KILN_PYTHON=$(command -v "$KILN_PYTHON") || fail "KILN_PYTHON is not a program"
    route=user
    python_env=$cache/user-$(realpath --no-symlinks "$KILN_PYTHON" | sha256sum | head -c 12)
  elif [[ -d $cache/conda ]] || { [[ ! -d $cache/pip ]] && find_conda >/dev/null; }; then
    route=conda
    python_env=$cache/conda
  else
    route=pip
    python_env=$cache/pip
  fi
  python=$python_env/bin/python3
}

# A venv on top of the user's packages, so that nothing is installed among them.
create_user_env() {
  local version
  version=$("$KILN_PYTHON" -c 'import torch; print(torch.__version__)') ||
    fail "KILN_PYTHON ($KILN_PYTHON) cannot import torch"
  "$KILN_PYTHON" -m venv "$python_env"
  "$KILN_PYTHON" -c 'import os, torch; print(os.path.dirname(torch.__path__[0]))' \
    >"$("$python" -c 'import site; print(site.getsitepackages()[0])')/user-torch.pth"
  "$python" -m pip install -q "torch==$version" torchvision
}

create_conda_env() {
  has_torch "$torch_version" && return
  local conda
  conda=$(find_conda) || fail "$python_env is unusable; delete it to install with pip instead"
  rm -rf "$python_env"
  "$conda" create -y -q -p "$python_env" --override-channels -c conda-forge pip \
    "python=$python_version" "pytorch-cpu=$torch_version" "torchvision=$torchvision_version"
}

create_pip_env() {
  apt_install python3-dev python3-venv
  /usr/bin/python3 -m venv "$python_env"
  "$python" -m pip install -q "torch==$torch_version" "torchvision==$torchvision_version"
}

has_torch() {
  "$python" -c 'import sys, torch, torchvision; sys.exit(torch.__version__ != sys.argv[1])' "$1" \
    2>/dev/null
}

# The stamp is written last, so an interrupted or outdated install is done again.
install_python_packages() (
  local stamp=$python_env/kiln-installed.txt wanted
  wanted=$(echo "$torch_version $torchvision_version" && cat "$requirements")
  mkdir -p "$cache"
  exec 9>"$cache/setup.lock"
  flock 9
  [[ -x $python && -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  echo "dev: setting up PyTorch and the Python tools in $python_env"
  "create_${route}_env"
  "$python" -m pip install -q --root-user-action=ignore -r "$requirements"
  echo "$wanted" >"$stamp"
)

# Sets CUDA_HOME to a toolkit that is installed, or else to NVIDIA's wheels of ptxas and libdevice.
# Only --target cuda needs them, so a failure is a warning.
find_cuda() {
  local home=$cache/cuda-$cuda_version ptxas
  [[ -n ${CUDA_HOME:-} ]] && return
  if ptxas=$(command -v ptxas || command -v /usr/local/cuda/bin/ptxas); then
    PATH=$PATH:$(dirname "$ptxas")
    return
  fi
  if [[ ! -d $home ]]; then
    echo "dev: installing ptxas and libdevice in $home"
    local partial=$home.$$
    if ! "$python" -m pip install -q --root-user-action=ignore --retries 1 --no-deps \
      --target "$partial" "nvidia-cuda-nvcc==$cuda_version" "nvidia-nvvm==$cuda_version"; then
      echo "dev: warning: without them, --target cuda will not work"
    else
      # Another ./dev may have finished first.
      mv -T "$partial" "$home" 2>/dev/null || true
    fi
    rm -rf "$partial"
  fi
  [[ ! -d $home ]] || export CUDA_HOME=$home/nvidia/cu13
}

# The folder with LibTorch's include/ and lib/: conda's root, or the torch package itself.
libtorch_prefix() {
  "$python" - <<'PYTHON'
import importlib.util, pathlib
package = pathlib.Path(importlib.util.find_spec("torch").origin).parent
conda_root = package.parents[3]
print(conda_root if (conda_root / "lib/libtorch_cpu.so").exists() else package)
PYTHON
}
