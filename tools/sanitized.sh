#!/bin/sh
# Runs busted on a sanitized build, and fails if any process, a spec's child included, made a report.
# usage: tools/sanitized.sh BUILD_FOLDER BUSTED_ARGUMENT...
set -eu

build=$(realpath "$1")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/reports"

luajit=$(command -v luajit)
runtimes=$(ldd "$build/vgpu/libvgpu.so" | awk '$1 ~ /^lib[at]san/ { print $3 }')
[ -n "$runtimes" ] || { echo "$build is not a sanitized build" >&2 && exit 2; }

# The runtime must be preloaded, but not in every shell and compiler that LuaJIT goes on to start.
# It reserves terabytes of addresses, so a process whose addresses are limited gets the usual build.
cat >"$scratch/luajit" <<END
#!/bin/sh
[ "\$(ulimit -v)" = unlimited ] || VGPU_CC=cc LUA_CPATH='$PWD/build/?.so;;' exec '$luajit' "\$@"
export LUA_INIT='local ffi = require "ffi"
  ffi.cdef "int unsetenv(const char *);" ffi.C.unsetenv "LD_PRELOAD" ffi.C.unsetenv "LUA_INIT"'
LD_PRELOAD="$runtimes \${LD_PRELOAD:-}" exec '$luajit' "\$@"
END
# Generated kernels are checked too.
case $runtimes in *asan*) checks="address --param=asan-stack=0" ;; *) checks=thread ;; esac
printf '#!/bin/sh\nexec cc "$@" -O0 -fsanitize=%s\n' "$checks" >"$scratch/sanitized-cc"
chmod +x "$scratch/luajit" "$scratch/sanitized-cc"

common="log_path=$scratch/reports/report:allocator_may_return_null=1:print_suppressions=0"
export ASAN_OPTIONS="$common:quarantine_size_mb=64:malloc_context_size=12"
export UBSAN_OPTIONS="$common:print_stacktrace=1"
export TSAN_OPTIONS="$common:suppressions=$PWD/spec/sanitizers/races.txt:die_after_fork=0:atexit_sleep_ms=0"
export PATH="$scratch:$PATH" VGPU_CC="$scratch/sanitized-cc" SPEC_SLOWDOWN=10

# Older runtimes cannot live with the widest address randomisation.
fixed_addresses=
! setarch -R true 2>/dev/null || fixed_addresses='setarch -R'

# These measure the process's stack and memory, of which a sanitizer takes several times as much.
set -- --filter-out='stack of %d+ KiB' --filter-out='memory flat' --filter-out='16 MB temporaries' "$@"

status=0
$fixed_addresses luajit "$(command -v busted)" --ignore-lua --output=plainTerminal --cpath="$build/?.so" "$@" || status=$?
for report in "$scratch"/reports/*; do
  grep -qsE 'ERROR: |WARNING: ThreadSanitizer|runtime error' "$report" || continue
  cat "$report"
  status=1
done
exit $status
