rockspec_format = "3.0"
package = "vgpu"
version = "scm-1"

-- `luarocks make` builds the checkout and ignores this URL. `make rock` writes a copy that points to the checkout.
source = { url = "git+file:///path/to/vgpu" }

description = {
  summary = "NumPy-style arrays for LuaJIT, fused on SIMD threads and on OpenGL",
  detailed = [[
    Tensors with NumPy's names and Lua's positions. Plain expressions fuse into one kernel, which runs on the
    CPU's vector units or as an OpenGL compute shader. Needs LuaJIT 2.1.
  ]],
  license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua == 5.1" }

build = {
  type = "make",
  build_target = "parallel",
  install_target = "install-module",
  variables = { CFLAGS = "$(CFLAGS)" },
  install_variables = { LUADIR = "$(LUADIR)", LIBDIR = "$(LIBDIR)", BINDIR = "$(BINDIR)" },
}
