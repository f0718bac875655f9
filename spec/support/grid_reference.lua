-- Runs a vg.kernel's function in plain Lua, point by point in row-major order. Reads see the Refs as they were.

local vg = require "vgpu"

local function stand_in(old, new, shape, depth)
  local proxy = newproxy(true)
  local function walk(key)
    local positions, from, to = type(key) == "table" and key or { key }, old, new
    for k = 1, #positions - 1 do
      from, to = from[positions[k]], to[positions[k]]
    end
    assert(from[positions[#positions]] ~= nil, "out of range")
    return from, to, positions[#positions], depth + #positions
  end
  local fields = { shape = { unpack(shape, depth + 1) } }
  function fields.addupdate(_, value, key)
    local _, to, last = walk(key)
    to[last] = to[last] + value
  end
  local meta = getmetatable(proxy)
  function meta.__index(_, key)
    if fields[key] then return fields[key] end
    local from, to, last, deeper = walk(key)
    if deeper == #shape then return from[last] end
    return stand_in(from[last], to[last], shape, deeper)
  end
  function meta.__newindex(_, key, value)
    local _, to, last = walk(key)
    to[last] = value
  end
  function meta.__len() return #old end
  return proxy
end

--- Returns what each argument holds afterwards, as nested lists, and the first result at each point, flat.
return function(f, shape, ...)
  local args, contents, results, point = { ... }, {}, {}, {}
  for i, x in ipairs(args) do
    if type(x) == "cdata" then
      local value = vg.is_ref(x) and x:get() or x
      contents[i] = value:tolist()
      args[i] = stand_in(value:tolist(), contents[i], x.shape, 0)
    end
  end
  table.move(args, 1, #args, #shape + 1, point)
  local function visit(d)
    for position = 1, shape[d] do
      point[d] = position
      if d < #shape then visit(d + 1) else results[#results + 1] = f(unpack(point, 1, #shape + #args)) end
    end
  end
  visit(1)
  return contents, results
end
