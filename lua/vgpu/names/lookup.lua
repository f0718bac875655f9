-- Resolves the names that users write, remembers them, and suggests the nearest when there is none.

local errors = require "vgpu.core.errors"
local pairs = require "vgpu.core.pairs"
local registry = require "vgpu.names.registry"

local lookup = {}

local LONGEST_NAME, MOST_SUGGESTIONS = 64, 3
-- What NumPy and Torch7 have for writing to an operand. PyTorch ends such names with an underscore.
local WRITERS = " copyto fill place put putmask zero "

-- The tables that remember what was resolved, each with the prefix of its names.
---@type table<table, string>
local memories = {}

---Edits between two words, with a swap of neighbours counting as one.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local before, previous = {}, {}
  for j = 0, #b do
    previous[j] = j
  end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      row[j] = math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
    before, previous = previous, row
  end
  return previous[#b]
end

---@param name string
---@param others? table<string, any>
---@return string
local function nearest(name, others)
  local scores, names = {}, {}
  for _, known in ipairs { registry.everything(), others or {} } do
    for candidate in pairs(known) do
      local score = math.min(distance(name:lower(), candidate:lower()), distance(name, candidate:match("[^.]*$")) + 1)
      if score <= math.max(math.min(2, #name / 2), #name / 3) and not scores[candidate] then
        scores[candidate], names[#names + 1] = score, candidate
      end
    end
  end
  table.sort(names, function(a, b)
    return scores[a] < scores[b] or (scores[a] == scores[b] and a < b)
  end)
  return table.concat(names, ", ", 1, math.min(#names, MOST_SUGGESTIONS))
end

---@param name string
---@param others? table<string, any> more names that the user may have meant
---@return any never
function lookup.refuse(name, others)
  name = name:sub(1, LONGEST_NAME)
  if WRITERS:find(" " .. name .. " ", 1, true) or (name:sub(-1) == "_" and registry.find(name:sub(1, -2))) then
    errors.raise(
      "there is no '%s', since tensors never change: use the result of an op, x:at(index):set(v), or a Ref",
      name
    )
  end
  local near = nearest(name, others)
  errors.raise(
    "unknown name '%s'; %s",
    name,
    near ~= "" and "did you mean " .. near .. "?" or "vg.list_ops() has them all"
  )
end

---@param name any
---@param others? table<string, any>
---@return function
function lookup.resolve(name, others)
  if type(name) ~= "string" then errors.expected("the name of an op", name) end
  return registry.public(registry.find(name) or lookup.refuse(name, others))
end

---The body of an __index: finds a function, and remembers it in `memory`.
---@param memory table
---@param prefix string the namespace and its dot, or ""
---@param key any
---@param others? table<string, any>
---@return function?
function lookup.remember(memory, prefix, key, others)
  if type(key) ~= "string" or (key:sub(1, 1) == "_" and not registry.registered[key]) then return nil end
  local found = lookup.resolve(prefix .. key, others)
  memories[memory] = prefix
  rawset(memory, key, found)
  return found
end

---@param name string
function lookup.forget(name)
  for memory, prefix in pairs(memories) do
    if name:sub(1, #prefix) == prefix then rawset(memory, name:sub(#prefix + 1), nil) end
  end
end

---A table whose fields are the functions with that prefix.
---@param name string
---@return table
function lookup.namespace(name)
  return setmetatable({}, {
    __index = function(self, key)
      return (lookup.remember(self, name .. ".", key))
    end,
  })
end

return lookup
