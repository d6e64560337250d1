# shellcheck shell=bash
# Sourced by the other scripts: installs the Debian packages and the tools that are missing.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/corelog
# Debian keeps mkfs and losetup off an ordinary user's PATH, and a new rustup is on nobody's.
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH:/usr/sbin:/sbin:$cache/promtool/usr/bin

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# Lists for need_commands. They leave out Debian's essential packages, such as util-linux and gzip.
to_download=(/etc/ssl/certs/ca-certificates.crt:ca-certificates)
to_build=(cc:build-essential make:build-essential /usr/include/stdio.h:libc6-dev "${to_download[@]}")
# None of these starts a daemon.
# shellcheck disable=SC2034  # For scripts/test.
to_test=(
  "${to_build[@]}" curl:curl git:git ensurepip.py:python3-venv
  javac:default-jdk-headless mvn:maven node:nodejs npm:npm
  kcat:kcat openssl:openssl strace:strace fio:fio iperf3:iperf3 ip:iproute2
  losetup:mount mkfs.ext4:e2fsprogs mkfs.xfs:xfsprogs
  dpkg-shlibdeps:dpkg-dev strip:binutils jq:jq fakeroot:fakeroot mandb:man-db
  # Only its tools are used. It is systemd-sysv that would make it the init.
  systemd-analyze:systemd
  # Without dbus-x11, its GTK would bring systemd-sysv and the system's bus.
  "chromium:chromium,dbus-x11"
)

# apt_get ARGUMENT...: as root.
apt_get() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get -qq "$@" >&2
}

update_package_lists() {
  [[ -n ${lists_are_fresh:-} ]] || apt_get update || return
  lists_are_fresh=yes
}

# install_packages PACKAGE...
install_packages() {
  has apt-get ||
    die "this system has no apt-get. Install its equivalents of these, then run again: $*"
  echo "Installing $*" >&2
  { update_package_lists && apt_get install --yes --no-install-recommends --no-remove "$@"; } ||
    die "packages could not be installed. As root, run: apt-get update; apt-get install $*"
}

# has COMMAND | MODULE.py | /PATH. A path is Debian's, so other systems are taken to have their own.
has() {
  case $1 in
    /*) [[ -e $1 ]] || ! has apt-get ;;
    *.py) python3 -c "import ${1%.py}" 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# need_commands WHAT:PACKAGE[,PACKAGE]...: one run of apt-get, for each WHAT that `has` misses.
need_commands() {
  local pair missing
  mapfile -t missing < <(
    for pair in "$@"; do
      has "${pair%%:*}" || echo "${pair#*:}"
    done | tr , '\n' | sort --unique
  )
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# download URL
download() {
  curl --proto '=https' --tlsv1.2 --silent --show-error --fail --location "$1"
}

# rust_is_at_least VERSION
rust_is_at_least() {
  local found
  found=$(rustc --version 2>/dev/null) || return
  printf '%s\n' "$1" "$(cut -d' ' -f2 <<<"$found")" | sort --version-sort --check=quiet
}

# Leaves a C compiler and a Rust that can build the workspace on PATH. A default toolchain that is
# too old stays the user's default.
need_rust() {
  local least
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")
  if ! rust_is_at_least "$least" && ! has rustup; then
    need_commands "${to_build[@]}" curl:curl
    echo "Installing Rust with rustup" >&2
    if ! download https://sh.rustup.rs | sh -s -- -y --no-modify-path --profile minimal >&2; then
      echo "rustup could not be installed. Debian's newest Rust may do, but not for git URLs." >&2
      (install_packages rustc-web cargo-web) || true
    fi
    hash -r
    rust_is_at_least "$least" || die "install Rust $least or later (https://rustup.rs), then run again."
  fi
  need_commands "${to_build[@]}"
  rust_is_at_least "$least" && return

  export RUSTUP_TOOLCHAIN=stable
  rust_is_at_least "$least" && return
  rustup toolchain install stable --profile minimal --no-self-update >&2 ||
    die "Rust $least or later is needed, and rustup could not install it. Install it, then run again."
}

# go_is_at_least VERSION
go_is_at_least() {
  local found
  found=$(cd / && go env GOVERSION 2>/dev/null) || return
  printf '%s\n' "go$1" "$found" | sort --version-sort --check=quiet
}

# Leaves a Go that can build the tests' clients on PATH. Debian's own is too old for them.
need_go() {
  local least pinned=go1.27.3
  least=$(sed -n 's/^go //p' "$root/tests/programs/go/go.mod")
  go_is_at_least "$least" && return

  # From 1.21 on, the go command fetches another toolchain by itself.
  if go_is_at_least 1.21; then
    export GOTOOLCHAIN=$pinned
  else
    if [[ ! -d $cache/$pinned ]]; then
      local archive
      archive=$pinned.linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
      need_commands curl:curl "${to_download[@]}"
      echo "Installing Go in $cache/$pinned" >&2
      mkdir -p "$cache/$pinned.partial"
      download "https://go.dev/dl/$archive" |
        tar --extract --gzip --strip-components=1 --directory "$cache/$pinned.partial" &&
        mv "$cache/$pinned.partial" "$cache/$pinned"
    fi
    PATH=$cache/$pinned/bin:$PATH
  fi
  go_is_at_least "$least" ||
    die "Go could not be installed. Install Go $least or later (https://go.dev), then run again."
}

need_kafka() {
  "$root/scripts/kafka" install
}

# Leaves promtool on PATH. Its package is only unpacked: in Debian 12 that is the server's, and
# installing it would start a Prometheus.
need_promtool() {
  local directory=$cache/promtool package=prometheus
  has promtool && return
  has apt-get || die "this system has no apt-get. Install Prometheus's promtool, then run again."

  echo "Unpacking promtool in $directory" >&2
  update_package_lists || die "the lists of packages could not be updated"
  [[ $(apt-cache search --names-only '^promtool$') != promtool* ]] || package=promtool
  rm -rf "$directory" "$directory.partial"
  mkdir -p "$directory.partial"
  (
    cd "$directory.partial" && apt-get -qq download "$package" &&
      dpkg-deb --fsys-tarfile ./*.deb | tar --extract ./usr/bin/promtool && rm ./*.deb
  ) >&2 || die "promtool could not be fetched. Put it on PATH, then run again."
  mv "$directory.partial" "$directory"
}

# build_release PROGRAM: prints its path. The whole workspace is built, since a single package would
# get other features and so compile its dependencies again.
build_release() {
  (cd "$root" && cargo build --release --locked --workspace) >&2 || return
  (cd "$root" && readlink -f "${CARGO_TARGET_DIR:-target}/release/$1")
}

# Points CORELOG_BIN at a fresh release build, unless the caller has named a binary.
need_node() {
  [[ -n ${CORELOG_BIN:-} ]] && return
  need_rust
  CORELOG_BIN=$(build_release corelog)
  export CORELOG_BIN
}

# The same for the load generator, in CORELOG_BENCH_BIN.
need_bench() {
  [[ -n ${CORELOG_BENCH_BIN:-} ]] && return
  need_rust
  CORELOG_BENCH_BIN=$(build_release corelog-bench)
  export CORELOG_BENCH_BIN
}
