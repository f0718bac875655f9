-- The `vg` table. It starts with only the constants: any other name is looked up on first use, and remembered.

if not jit then error("vgpu needs LuaJIT, but this is " .. _VERSION, 0) end

local ffi = require "ffi"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local lookup = require "vgpu.names.lookup"
local pairs = require "vgpu.core.pairs"
local random_stream = require "vgpu.trace.random_stream"
local registry = require "vgpu.names.registry"
local tensor = require "vgpu.core.tensor"

tensor.attach()
engine.check(engine.C.vg_start())
random_stream.start()

local constants = {
  version = ffi.string(engine.C.vg_version()),
  pi = math.pi,
  e = math.exp(1),
  euler_gamma = 0.5772156649015329,
  inf = math.huge,
  nan = math.abs(0 / 0),
  newaxis = require("vgpu.core.arguments").newaxis,
  dist = lookup.namespace("dist"),
  fft = lookup.namespace("fft"),
  linalg = lookup.namespace("linalg"),
  models = lookup.namespace("models"),
  optim = lookup.namespace("optim"),
  random = lookup.namespace("random"),
  testing = lookup.namespace("testing"),
}
for _, name in ipairs(dtypes.names) do
  constants[name] = name
end

local vg = {}
for name, value in pairs(constants) do
  vg[name] = value
end
registry.constants = constants

return setmetatable(vg, {
  __index = function(_, key)
    return (lookup.remember(vg, "", key, constants))
  end,
  __call = function(_, name, ...)
    return lookup.resolve(name)(...)
  end,
})
