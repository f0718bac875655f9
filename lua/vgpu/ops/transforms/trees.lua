-- The public functions on trees.

local arguments = require "vgpu.core.arguments"
local errors = require "vgpu.core.errors"
local registry = require "vgpu.names.registry"
local trees = require "vgpu.trace.trees"

local define = registry.definer("programs")

-- A structure as users get it, with the library's own under the key OWN. Transforms do not look inside it.
local Structure, OWN = { opaque = true }, {}

function Structure.__tostring(structure)
  return ("the structure of a tree with %d leaves"):format(trees.count(structure[OWN]))
end

function Structure.__eq(a, b)
  return getmetatable(a) == getmetatable(b) and not trees.difference(a[OWN], b[OWN])
end

define(
  "tree_map(f, tree, ...)",
  "A tree of f's results on the matching leaves of trees of one structure.",
  function(f, tree, ...)
    arguments.callable(f, "f")
    local columns, results = { {} }, {}
    local structure = trees.flatten(tree, columns[1], true)
    for i = 1, select("#", ...) do
      columns[i + 1] = {}
      local difference = trees.difference(structure, trees.flatten(select(i, ...), columns[i + 1], true))
      if difference then errors.raise("the trees must have one structure, but there is %s", difference) end
    end
    for leaf = 1, #columns[1] do
      local args = {}
      for i, column in ipairs(columns) do
        args[i] = column[leaf]
      end
      results[leaf] = f(unpack(args))
    end
    return (trees.unflatten(structure, results, 0))
  end
)

local flatten = define(
  "tree_flatten(tree)",
  "A list of a tree's leaves, in sorted key order, and its structure, for tree_unflatten.",
  function(tree)
    local leaves = {}
    return leaves, setmetatable({ [OWN] = trees.flatten(tree, leaves, true) }, Structure)
  end
)

define("tree_leaves(tree)", "A list of a tree's tensors, Refs, numbers and booleans, by sorted key.", function(tree)
  return (flatten(tree))
end)

define(
  "tree_unflatten(structure, leaves)",
  "The tree with a structure from tree_flatten, and these leaves.",
  function(structure, leaves)
    if not rawequal(getmetatable(structure), Structure) then
      errors.expected("a structure from tree_flatten, and then the leaves", structure)
    end
    if type(leaves) ~= "table" then errors.expected("a list of leaves", leaves) end
    local wanted, given = trees.count(structure[OWN]), arguments.length(leaves)
    if given ~= wanted then errors.raise("the structure has %d leaves, but the list has %d", wanted, given) end
    return (trees.unflatten(structure[OWN], leaves, 0))
  end
)
