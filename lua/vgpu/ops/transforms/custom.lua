-- Functions with derivatives of the user's own, or with a say in what reverse mode keeps.
--
-- The engine never calls Lua, so a rule is traced along with its function. A rule may call that function again; each
-- level stands for one more derivative, and only as many are traced as there are derivatives being taken.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local tangents = require "vgpu.trace.tangents"
local tracing = require "vgpu.trace.tracing"
local trees = require "vgpu.trace.trees"
local values = require "vgpu.core.values"

local define, join = registry.definer("transforms"), tracing.join

---@class vgpu.CustomCall
---@field structure vgpu.Structure of the arguments
---@field args any[]
---@field result vgpu.Structure
---@field outputs any[] for their types

---@param f fun(): any[]
---@return vgpu.Program?
local function record_rule(f)
  return tracing.record(false, f, tracing.order - 1)
end

---@param likes any[]
---@return vgpu.Tensor[]
local function real_inputs(likes)
  local inputs = {}
  for i, like in ipairs(likes) do
    inputs[i] = tracing.input(like, true)
  end
  return inputs
end

---@param call vgpu.CustomCall
---@param leaves any[]
---@return any[]
local function arguments_of(call, leaves)
  return (trees.unflatten(call.structure, leaves, 0))
end

---Unlike a tangent, a rule's result may leave nothing out.
---@param call vgpu.CustomCall
---@param y any
---@param what string
---@return vgpu.Tensor[]
local function conform_result(call, y, what)
  local difference = trees.difference(call.result, trees.flatten(y, {}, false))
  if difference then errors.raise("%s must be like the function's, but there is %s", what, difference) end
  return tangents.conform_all(call.result, y, call.outputs, what)
end

---@param call vgpu.CustomCall
---@param rule function
---@return vgpu.Program?
local function trace_jvp_rule(call, rule)
  return record_rule(function()
    local primals = arguments_of(call, tracing.inputs(call.args))
    local y, dy = rule(primals, arguments_of(call, real_inputs(call.args)))
    if rawequal(y, nil) or rawequal(dy, nil) then errors.raise("the rule must return the result and its tangent") end
    return join(
      conform_result(call, y, "the rule's result"),
      tangents.conform_all(call.result, dy, call.outputs, "the rule's tangent")
    )
  end)
end

---@param call vgpu.CustomCall
---@param fwd function
---@param bwd function
---@return vgpu.Program? forward
---@return vgpu.Program? backward
local function trace_vjp_rules(call, fwd, bwd)
  local residuals, kept = {}, {}
  local forward = record_rule(function()
    local y, saved = fwd(unpack(arguments_of(call, tracing.inputs(call.args)), 1, #call.structure.keys))
    if rawequal(y, nil) then errors.raise("fwd must return the result and the residuals") end
    kept = trees.flatten(saved, residuals, false)
    return join(conform_result(call, y, "fwd's result"), residuals)
  end)
  return forward,
    record_rule(function()
      local saved = trees.unflatten(kept, tracing.inputs(residuals), 0)
      local function conform(...)
        if select("#", ...) ~= #call.structure.keys then
          errors.raise(
            "bwd must return one value for each of the %d argument(s), not %d",
            #call.structure.keys,
            select("#", ...)
          )
        end
        return tangents.conform_all(call.structure, { ... }, call.args, "a cotangent from bwd")
      end
      return conform(bwd(saved, (trees.unflatten(call.result, real_inputs(call.outputs), 0))))
    end)
end

---@param name string
---@param f function
---@param trace_rules function
---@return function
local function with_rules(name, f, trace_rules)
  arguments.callable(f, "f")
  return registry.transformed(name, function(...)
    if tracing.depth == 0 then return f(...) end
    tracing.custom_calls = tracing.custom_calls + 1
    local call = { args = {} }
    call.structure = trees.flatten_all(call.args, false, ...)
    local program, results, outputs = tracing.trace(f, call.structure, call.args, { order = 0 })
    call.result, call.outputs = tangents.as_one_tree(results), outputs
    local programs = tracing.order > 0 and { program, trace_rules(call) } or { program }
    local handles = engine.anchor(ffi.new("vg_program *[3]"), programs)
    for i, each in ipairs(programs) do
      handles[i - 1] = each.handle
    end
    return trees.results(
      results,
      tracing.make_all(#outputs, engine.C.vg_custom, handles, #programs, tracing.pointers(call.args))
    )
  end)
end

define(
  "custom_jvp(f, rule)",
  "f, with y, dy = rule(primals, tangents) as its derivative in every mode.",
  function(f, rule)
    arguments.callable(rule, "the rule")
    return with_rules("custom_jvp", f, function(call)
      return trace_jvp_rule(call, rule)
    end)
  end
)

define(
  "custom_vjp(f, fwd, bwd)",
  "f, with y, residuals = fwd(...) and bwd(residuals, dy) as its reverse-mode derivative.",
  function(f, fwd, bwd)
    arguments.callable(fwd, "fwd")
    arguments.callable(bwd, "bwd")
    return with_rules("custom_vjp", f, function(call)
      return trace_vjp_rules(call, fwd, bwd)
    end)
  end
)

-- The engine takes a branch that has no alternative for a checkpoint: see engine/transform/tape.h.
define("checkpoint(f)", "f, whose gradient keeps only its arguments, and computes the rest again.", function(f)
  arguments.callable(f, "f")
  return registry.transformed("checkpoint", function(...)
    if tracing.depth == 0 then return f(...) end
    local args, count, outputs, results = { ... }, select("#", ...), {}, nil
    local body = assert(tracing.record(true, function()
      results = trees.flatten_all(outputs, false, f(unpack(args, 1, count)))
      return outputs
    end))
    local handles = engine.anchor(ffi.new("vg_program *[1]", body.handle), body)
    local computed = tracing.make_all(#outputs, engine.C.vg_switch, values.operand(1), handles, 1)
    return trees.results(assert(results), computed)
  end)
end)
