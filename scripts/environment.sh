# Sourced by the other scripts: where things are, and how missing tools are installed.
# shellcheck shell=bash disable=SC2034  # The lists of packages are read by name.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${DPROF_BUILD:-$root/build}
conda_prefix=$root/build-conda
frameworks_prefix=$root/build-frameworks
pythons_prefix=$root/build-pythons

packages_build=(build-essential cmake ninja-build pkg-config capnproto libcapnp-dev cppzmq-dev
  libzmq3-dev libsodium-dev libcli11-dev libcpp-httplib-dev libdw-dev libfmt-dev
  libprotobuf-dev protobuf-compiler libsqlite3-dev libxxhash-dev libzstd-dev nlohmann-json3-dev
  zlib1g-dev libcereal-dev libopenmpi-dev openmpi-bin)
packages_test=(libgtest-dev libgmock-dev python3 python3-pytest python3-pytest-xdist python3-protobuf
  python3-selenium python3-mpi4py python3-pandas python3-pip python3-setuptools python3-wheel
  iproute2 nftables procps util-linux)
packages_lint=(clang-format clang-tidy flake8 git mypy shellcheck)
packages_bench=(libbenchmark-dev python3)
packages_package=(dpkg-dev file)

say() { printf '%s\n' "$*" >&2; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Prints those of the named Debian packages that are not installed.
missing_packages() {
  local package
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
      echo "$package"
  done
}

# Succeeds if all of the named packages are installed afterwards.
install_with_apt() {
  command -v dpkg-query >/dev/null || return 1
  local missing
  mapfile -t missing < <(missing_packages "$@")
  [ ${#missing[@]} = 0 ] && return 0
  [ "$(id -u)" = 0 ] || sudo -v 2>/dev/null || sudo -n true 2>/dev/null || return 1
  say "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

conda_tool() { command -v micromamba || command -v mamba || command -v conda; }

# create_conda_environment PREFIX FILE
create_conda_environment() {
  say "Creating $1 from $2"
  "$(conda_tool)" env create --quiet --yes --prefix "$1" --file "$root/$2"
}

# Without root, or on another distribution, everything comes from conda-forge.
use_conda() {
  if [ ! -x "$conda_prefix/bin/cmake" ]; then
    conda_tool >/dev/null || {
      say "Cannot install dprof's dependencies: that needs root on Debian 12 or Ubuntu 24.04 or"
      say "later, or else micromamba, mamba or conda on the PATH."
      exit 1
    }
    create_conda_environment "$conda_prefix" environment.yml
  fi
  export CONDA_PREFIX=$conda_prefix PATH=$conda_prefix/bin:$PATH CMAKE_PREFIX_PATH=$conda_prefix
  export CC=gcc CXX=g++
  python=$conda_prefix/bin/python3
}

# install_dependencies GROUP...: each is build, test, lint, bench or package.
install_dependencies() {
  local group wanted=()
  for group in "$@"; do
    local -n packages=packages_$group
    wanted+=("${packages[@]}")
  done
  python=/usr/bin/python3
  if [ -n "${DPROF_USE_CONDA:-}" ] || [ -d "$conda_prefix" ] || ! install_with_apt "${wanted[@]}"; then
    use_conda
  fi
  export python
}

# PyTorch, Ray and the other frameworks that tests run, unless DPROF_FRAMEWORKS names an environment
# that has them. The copy of frameworks.yml marks an environment that is whole and up to date.
install_frameworks() {
  [ -n "${DPROF_FRAMEWORKS:-}" ] && return 0
  cmp -s "$root/frameworks.yml" "$frameworks_prefix/frameworks.yml" && return 0
  conda_tool >/dev/null || return 1
  rm -rf "$frameworks_prefix"
  create_conda_environment "$frameworks_prefix" frameworks.yml >/dev/null &&
    cp "$root/frameworks.yml" "$frameworks_prefix"
}

# Debian has Firefox, but not its driver.
install_firefox() {
  install_with_apt firefox-esr || return 1
  command -v geckodriver >/dev/null || [ -x "$root/build-geckodriver/bin/geckodriver" ] && return 0
  conda_tool >/dev/null &&
    "$(conda_tool)" create --quiet --yes --prefix "$root/build-geckodriver" \
      --override-channels --channel conda-forge geckodriver >/dev/null
}

# Each Python whose stacks dprof reads.
install_pythons() {
  local version
  for version in 3.10 3.11 3.12 3.13 3.14; do
    [ -x "$pythons_prefix/$version/bin/python" ] && continue
    conda_tool >/dev/null || return 1
    "$(conda_tool)" create --quiet --yes --prefix "$pythons_prefix/$version" --override-channels \
      --channel conda-forge "python=$version" >/dev/null || return 1
  done
}

# The viewer's linters. Building dprof needs no Node.
install_node_tools() {
  command -v npm >/dev/null || install_with_apt nodejs npm
  [ "$root/node_modules/.package-lock.json" -nt "$root/package-lock.json" ] ||
    (cd "$root" && npm ci --no-audit --no-fund --loglevel=error)
}

# build_project [CMAKE_OPTION...]. A unity build takes a third of the time from scratch.
build_project() {
  local log=$build/configure.log
  mkdir -p "$build"
  cmake -S "$root" -B "$build" -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32 \
    "$@" >"$log" 2>&1 || {
    cat "$log" >&2
    return 1
  }
  sed -n 's/^-- dprof: /Note: /p' "$log" >&2
  cmake --build "$build" --parallel "${DPROF_JOBS:-$(nproc)}"
}
