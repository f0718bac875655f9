-- Finding out why something is slow.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local host = require "vgpu.core.host"
local lines = require "vgpu.trace.lines"
local registry = require "vgpu.names.registry"
local tracing = require "vgpu.trace.tracing"

local define = registry.definer("programs")

define(
  "explain(f, ...)",
  "The kernels and loops that jit(f) would run on these arguments, and why each value is stored, as text.",
  function(f, ...)
    if tracing.depth > 0 then errors.raise("cannot be called inside a traced function") end
    local public = tracing.jitted[f] and f or registry.library.jit(f)
    local jitted, leaves, given = tracing.jitted[public], {}, {}
    local program = jitted.find(jitted, leaves, jitted.donated and given, ...).program
    local count = #lines.names
    ---@type any, any
    local text, names = ffi.new("const char *[1]"), ffi.new("const char *[?]", count + 1)
    for i = 1, count do
      names[i - 1] = lines.names[i]
    end
    local args, donated = tracing.pointers(leaves), tracing.flags(given, #leaves)
    local status = engine.C.vg_explain(text, program.handle, args, #leaves, donated, names, count)
    local explained = status == 0 and ffi.string(text[0])
    engine.keep({ program, public }, args)
    engine.check(status)
    return explained
  end
)

define(
  "profile(f, ...)",
  "Runs f, and returns a printable list of where the time went, by kernel and by line.",
  function(f, ...)
    return host.modules["vgpu.trace.profile"](arguments.callable(f, "f"), ...)
  end
)
