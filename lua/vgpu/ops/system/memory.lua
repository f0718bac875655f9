-- Freeing memory sooner than the collector would.

local arguments = require "vgpu.core.arguments"
local registry = require "vgpu.names.registry"
local scopes = require "vgpu.core.scopes"

local define = registry.definer("memory")

local scope = define(
  "scope(f, ...)",
  "Calls f, and then frees the tensors and Refs made inside, except its results and those given to keep.",
  function(f, ...)
    return scopes.run(arguments.callable(f, "f"), ...)
  end
)
registry.find("scope").public = scope -- a wrapper would put its own name on the errors of the ops inside

define("keep(...)", "Spares tensors, Refs or tables of them from every scope, and returns them.", function(...)
  scopes.keep(...)
  return ...
end)
