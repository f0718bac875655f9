#!/bin/sh
# Finds, and on request installs, the system packages that vgpu needs. Each is looked for by what it provides, so
# a copy from another distribution or a private prefix counts.
# usage: tools/packages.sh check|install GROUP...
# shellcheck disable=SC2317 # the tests are called by name, from the table
set -eu

# group  Debian 12's package   test             what it provides    its names in other releases, and in Ubuntu
PACKAGES='
build    gcc                   has_compiler     C-compiler
build    libc6-dev             has_header       stdio.h
build    luajit                has_luajit       LuaJIT
build    libsleef-dev          has_header       sleef.h
build    zlib1g-dev            has_header       zlib.h
run      libopenblas0-pthread  has_library      libopenblas.so.0
run      libepoxy0             has_library      libepoxy.so.0
run      libegl1               has_library      libEGL.so.1
run      libegl-mesa0          has_library      libEGL_mesa.so.0
run      libgl1-mesa-dri       has_driver       swrast_dri.so
run      libedit2              has_library      libedit.so
run      libzip4               has_library      libzip.so           libzip5 libzip4t64
run      libjansson4           has_library      libjansson.so.4
run      libtiff6              has_library      libtiff.so.6
run      libpng16-16           has_library      libpng16.so.16      libpng16-16t64
run      libturbojpeg0         has_library      libturbojpeg.so.0   libturbojpeg
test     lua-busted            has_command      busted
test     lua-dkjson            has_lua_module   dkjson
test     glslang-tools         has_command      glslangValidator
test     lua5.1                has_command      lua5.1
test     openmpi-bin           has_command      mpirun
test     liblapack3            has_reference    lapack/liblapack.so.3
test     pkgconf               has_command      pkg-config
test     bsdutils              has_command      script
sanitize libasan8              has_runtime      libasan.so          libasan6
sanitize libubsan1             has_runtime      libubsan.so
sanitize libtsan2              has_runtime      libtsan.so          libtsan0
fuzz     clang                 has_command      clang
fuzz     libclang-rt-dev       has_fuzzer       libFuzzer
fuzz     libluajit-5.1-dev     has_module       luajit
fuzz     pkgconf               has_command      pkg-config
cross    gcc-aarch64-linux-gnu has_command      aarch64-linux-gnu-gcc
cross    libc6-dev-arm64-cross has_cross_header stdio.h
cross    musl-tools            has_command      musl-gcc
lint     clang-format          has_command      clang-format
lint     clang-tidy            has_command      clang-tidy
lint     lua-check             has_command      luacheck
rock     luarocks              has_command      luarocks
rock     git                   has_command      git
'

has_command() { command -v "$1"; }
has_luajit() { has_command "${LUAJIT:-luajit}"; }
has_compiler() { ${CC:-cc} --version; }
# shellcheck disable=SC2086 # the flags are several words
has_header() { echo "#include <$1>" | ${CC:-cc} ${CPPFLAGS:-} -E -x c -; }
has_library() { PATH="$PATH:/sbin:/usr/sbin" ldconfig -p | grep -F "$1"; }
has_runtime() { test -f "$(${CC:-cc} -print-file-name="$1")"; }
has_fuzzer() { find "$(clang -print-resource-dir)" -name 'libclang_rt.fuzzer*' | grep .; }
has_module() { pkg-config --exists "$1"; }
has_lua_module() { "${LUAJIT:-luajit}" -l "$1" -e ""; }
has_cross_header() { CC=aarch64-linux-gnu-gcc has_header "$1"; }
has_reference() { find /usr/lib*/"$1" /usr/lib/*/"$1" | grep . || ! has_command apt-get; } # only Debian keeps it there
has_driver() { find /usr/lib*/dri /usr/lib/*/dri -name "$1" | grep .; }

# Prints "what-it-provides name..." for each one that is absent from the given groups.
find_missing() {
  echo "$PACKAGES" | while read -r group package test provides others; do
    case " $* " in *" $group "*) ;; *) continue ;; esac
    "$test" "$provides" >/dev/null 2>&1 </dev/null || echo "$provides $package $others"
  done
}

is_known() { LC_ALL=C apt-cache policy "$1" 2>/dev/null </dev/null | grep -q 'Candidate: [0-9]'; }

# The first name on each line that this machine's apt can install. One that it cannot would fail the whole call.
known_names() {
  echo "$1" | while read -r _ names; do
    for name in $names; do
      if is_known "$name"; then echo "$name" && break; fi
    done
  done | xargs
}

install_missing() {
  sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  has_command apt-get >/dev/null && has_command "${sudo:-apt-get}" >/dev/null || return 0
  echo "vgpu: installing missing packages${sudo:+ with sudo}, for: $(echo "$1" | cut -d ' ' -f 1 | xargs)"
  # One unreachable source fails the update, though the others may hold all that is needed.
  $sudo apt-get -qq update || true
  names=$(known_names "$1")
  # shellcheck disable=SC2086 # one word for each package
  [ -z "$names" ] || apt_install $names || for name in $names; do apt_install "$name" || true; done
}

apt_install() {
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "$@" >/dev/null
}

action=${1:-}
case $action in
  check | install) shift ;;
  *) echo "usage: $0 check|install GROUP..." >&2 && exit 2 ;;
esac

missing=$(find_missing "$@")
if [ -n "$missing" ] && [ "$action" = install ]; then
  install_missing "$missing"
  missing=$(find_missing "$@")
fi
[ -n "$missing" ] || exit 0

{
  echo "vgpu: this machine lacks:"
  echo "$missing" | while read -r provides names; do
    printf '  %-20s (Debian: %s)\n' "$provides" "$(echo "$names" | sed 's/ / or /g')"
  done
  names=$(known_names "$missing")
  echo "On Debian or Ubuntu: sudo apt-get install ${names:-$(echo "$missing" | cut -d ' ' -f 2 | xargs)}"
} >&2
exit 1
