#!/bin/sh
# The vgpu command of a bundle: try `./vgpu check`, or `./vgpu --help`. The licences are in licences/.
#
# A GL driver is built against its machine's libraries, and may not load beside older ones. So a packed library is used
# only if the machine has none of that name, and the packed glibc only if the machine's is too old.
# VGPU_BUNDLE=packed uses them all regardless.
set -eu

here=$(readlink -f "$0")
here=${here%/*}
loader=@LOADER@
search=${LD_LIBRARY_PATH:-}
case $here in *[:\;?\$]*) echo "vgpu: move this folder to a path with none of : ; ? \$ in it" >&2 && exit 1 ;; esac

# Containers put NVIDIA's driver here, and do not always tell the loader.
for folder in /usr/local/nvidia/lib64 /usr/local/nvidia/lib; do
  if [ -e "$folder/libEGL_nvidia.so.0" ]; then search=${search:+$search:}$folder && break; fi
done

names=''
for folder in "$here"/libraries/lib*; do names="$names ${folder##*/}"; done

# The machine's loader prints "NAME => PATH" for each library that it finds, and what it misses. It runs nothing.
look_for_libraries() {
  if [ "${VGPU_BUNDLE:-}" = packed ] || [ ! -x "$loader" ]; then return; fi
  LD_TRACE_LOADED_OBJECTS=1 LD_PRELOAD="$names libvgpu.so" LD_LIBRARY_PATH=$here/lib/lua/5.1/vgpu${search:+:$search} \
    "$here/bin/luajit" 2>&1 || true
}

found=$(look_for_libraries)
for name in $names; do
  case $name:$found in
    libsleef*) search=$here/libraries/$name${search:+:$search} ;; # no driver uses it, and its versions differ in results
    *"	$name => /"*) ;;
    *) search=${search:+$search:}$here/libraries/$name ;;
  esac
done
case $(look_for_libraries) in
  '' | *"version \`GLIBC_2"*) loader=$here/libraries/glibc/ld.so search=$here/libraries/glibc:$search ;;
esac

# libEGL finds drivers through files that a machine without libEGL may lack. It passes over those that lead nowhere.
if [ -z "${__EGL_VENDOR_LIBRARY_DIRS+set}" ]; then
  export __EGL_VENDOR_LIBRARY_DIRS="/etc/glvnd/egl_vendor.d:/usr/share/glvnd/egl_vendor.d:$here/vendors"
fi

# Unlike LD_LIBRARY_PATH, this does not pass to the programs that vgpu starts, such as the C compiler.
exec "$loader" --library-path "$search" "$here/bin/luajit" "$here/bin/vgpu" "$@"
