#!/bin/sh
# Installs the rock into an empty tree, and checks that the module and the command work away from the checkout.
# usage: tools/check_rock.sh make|packed|git     the last two install the latest commit and need `make rock` first
# They build without optimisation, which is several times quicker.
set -eu

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/tree
unset LUA_PATH LUA_CPATH
export VGPU_CACHE_DIR="$scratch/cache"

case ${1:-} in
  make) luarocks --tree "$tree" make ;;
  packed) (cd "$scratch" && luarocks --tree "$tree" install "$checkout/build/rock/vgpu-scm-1.src.rock" CFLAGS=-O0) ;;
  git) (cd "$scratch" && luarocks --tree "$tree" install "$checkout/build/rock/vgpu-scm-1.rockspec" CFLAGS=-O0) ;;
  *) echo "usage: $0 make|packed|git" >&2 && exit 2 ;;
esac
cd "$scratch"

# expect WANTED COMMAND...
expect() {
  wanted=$1
  shift
  got=$("$@")
  [ "$got" = "$wanted" ] || { echo "$* printed '$got', not '$wanted'" >&2 && exit 1; }
}

script='local vg = require "vgpu"; local x = vg.array{{1, 2}, {3, 4}}; print((x:matmul(x) + 1):sum():item())'
expect 58 "$tree/bin/vgpu" -e "$script"
expect 58 env VGPU_DEVICE=gl "$tree/bin/vgpu" -e "$script"
expect 3 "$tree/bin/vgpu" -e 'vg.save("a.npz", {x = {1, 2}}); print(vg.load("a.npz").x:sum())'
eval "$(luarocks --tree "$tree" path)"
expect 58 luajit -e "$script"
cat >kernel.lua <<'END'
local vg = require "vgpu"
local halve = vg.vectorize(function(n)
  while n > 1 do n = n / 2 end
  return math.sqrt(n)
end)
print(halve(vg.array { 8, 0.25 }):sum():item())
END
expect 1.5 luajit kernel.lua
expect 1.5 "$tree/bin/vgpu" kernel.lua
expect "$tree/lib/lua/5.1/vgpu/libvgpu.so" luajit -e 'print(package.searchpath("vgpu.libvgpu", package.cpath))'
echo "the rock works from $tree"
