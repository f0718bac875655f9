#!/bin/sh
# Unpacks the archive of `make bundle` somewhere else, and runs it there in an empty environment.
# usage: tools/check_bundle.sh ARCHIVE
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/a folder"
tar -xzf "$1" -C "$scratch/a folder" --strip-components=1
cd "$scratch"
ln -s "a folder/vgpu" vgpu

fail() { echo "$*" >&2 && exit 1; }
bare() { env -i PATH=/usr/bin:/bin HOME="$scratch" GALLIVM_PERF=nopt "$@"; }

cat >script.lua <<'END'
local x = vg.array({ { 1, 2 }, { 3, 4 } }, { device = "gl" })
vg.save("a.npz", { x = x:matmul(x) })
assert(vg.load("a.npz").x:sum():item() == 54 and vg.stats().fallbacks == 0)
assert(math.abs(vg.linalg.svdvals(x:to "cpu"):prod():item() - 2) < 1e-12)
for path in io.open("/proc/self/maps"):read("*a"):gmatch "a folder/libraries/([^\n]*)" do print(path) end
END

used=$(bare ./vgpu script.lua | sort -u)
[ "$used" = "$(cd "a folder/libraries" && ls libsleef*/*)" ] || fail "these hid the machine's own libraries: $used"

used=$(bare VGPU_BUNDLE=packed ./vgpu script.lua)
for name in libc.so libEGL.so libepoxy.so libopenblas.so libzip.so; do
  case $used in *"/$name"*) ;; *) fail "the packed $name was not used" ;; esac
done

! ls "a folder/libraries" | grep -E 'mesa|nvidia|gallium|drm|LLVM' || fail "a driver's own library was packed"
for name in vgpu luajit libc6 libepoxy0 SOURCES; do [ -s "a folder/licences/$name" ] || fail "no licences/$name"; done
bare VGPU_BUNDLE=packed ./vgpu check
