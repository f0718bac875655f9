std = "luajit"
max_line_length = 120
include_files = { "**/*.lua", "lua/bin/*", "rockspec/*.rockspec", ".busted", ".luacheckrc" }
exclude_files = { "build", ".tools" }

files["lua/vgpu/meta"] = { max_line_length = false }
files["lua/vgpu/names/directory.lua"] = { max_line_length = false }
files["spec"] = { std = "+busted" }
files["lua/vgpu"] = { not_globals = { "pairs" } } -- see lua/vgpu/core/pairs.lua
files["examples/love"] = { globals = { "love" } }
files["examples/openresty"] = { globals = { "ngx" } }
