#!/bin/sh
# Adds LuaJIT, the libraries and their licences to a folder in which vgpu is installed, and makes it FOLDER.tar.gz.
# Each library gets a folder of its own, so that tools/bundle_start.sh can offer just those that a machine lacks.
# usage: tools/bundle.sh FOLDER LUAJIT
set -eu

root=$1 luajit=$(readlink -f "$2")
engine=$root/lib/lua/5.1/vgpu/libvgpu.so
trap 'rm -rf "$root" "$root.part"' EXIT

# What vgpu opens on first use. libEGL is libglvnd's, which only passes calls on to a vendor's driver.
OPENED='libepoxy.so.0 libEGL.so.1 libopenblas.so.0 libedit.so.2 libzip.so.4 libzip.so.5 libjansson.so.4 libpng16.so.16
  libturbojpeg.so.0 libtiff.so.6'
# The parts of glibc, which work only as a set, and the rest of those that a driver may ask for.
GLIBC='libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1 libresolv.so.2'

fail() { echo "vgpu: $*" >&2 && exit 1; }

command -v dpkg-query >/dev/null || fail "make bundle needs Debian or Ubuntu, whose packages hold the licences"

# The loader lists "NAME => PATH (ADDRESS)" for each library, "PATH (ADDRESS)" for itself, and skips what is missing.
loaded=$(env -u LD_LIBRARY_PATH LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD="$(echo "$engine $OPENED $GLIBC" | tr '\n' ' ')" \
  "$luajit" 2>/dev/null)
loader=$(echo "$loaded" | awk '$1 ~ /\/ld-linux[^\/]*$/ { print $1 }')
case $loaded in
  *"not found"*) fail "a library is missing: $(echo "$loaded" | grep 'not found')" ;;
  *libGLdispatch*) ;;
  *) fail "this machine's libEGL is missing or belongs to one driver; install libegl1" ;;
esac

# pack FILE PLACE     and notes it, for its licence
files=''
pack() {
  install -D -m 755 "$1" "$root/$2"
  files="$files */$(basename "$(readlink -f "$1")")"
}

pack "$luajit" bin/luajit
pack "$loader" libraries/glibc/ld.so
for entry in $(echo "$loaded" | awk '$2 == "=>" { print $1 "=" $3 }'); do
  name=${entry%%=*}
  case " $GLIBC " in *" $name "*) folder=glibc ;; *) folder=$name ;; esac
  pack "${entry#*=}" "libraries/$folder/$name"
done

mkdir -p "$root/licences"
cp LICENSE "$root/licences/vgpu"
cp -RL /usr/share/common-licenses "$root/licences/common-licenses"
set -f
# shellcheck disable=SC2086 # a list of patterns
owners=$(dpkg-query --search $files) || fail "only files of packages can be packed, since their licences go with them"
set +f
for package in $(echo "$owners" | sed -n "s/^\([^ :]*\)\(:$(dpkg --print-architecture)\)\{0,1\}: .*/\1\2/p" | sort -u); do
  case $package in *-cross | *-i386 | *-x32 | lib32*) continue ;; esac # the same names, for another processor
  cp -L "/usr/share/doc/${package%:*}/copyright" "$root/licences/${package%:*}"
  dpkg-query --show --showformat '${Package} ${Version}: apt-get source ${source:Package}=${source:Version}\n' "$package"
done >"$root/licences/SOURCES"

mkdir "$root/vendors"
for vendor in mesa nvidia; do
  echo "{\"file_format_version\": \"1.0.0\", \"ICD\": {\"library_path\": \"libEGL_$vendor.so.0\"}}" \
    >"$root/vendors/$vendor.json"
done

sed "s|@LOADER@|$loader|" tools/bundle_start.sh >"$root/vgpu"
chmod 755 "$root/vgpu"

tar -I 'gzip -3' -cf "$root.part" -C "$(dirname "$root")" --owner=0 --group=0 --mode=a+rX "$(basename "$root")"
mv "$root.part" "$root.tar.gz"
echo "$root.tar.gz"
