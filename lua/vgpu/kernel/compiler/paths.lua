-- Paths: the conditions under which a piece of a kernel runs. They form a tree, so that where two meet, a value can be
-- chosen by the conditions since they parted. Those often depend on less than the whole path does.

local library = require("vgpu.names.registry").library

local paths = {}

---@class vgpu.Path
---@field parent? vgpu.Path
---@field condition vgpu.Tensor a bool
---@field negated? boolean
---@field depth integer
---@field whole? vgpu.Tensor its condition from the root, once that has been made
---@field share number how much of its parent it is, were every test a coin toss: paths whose shares make 1 cover it

-- Products of its multiples are exact. Any other share counts as unknown, since one just short of 1 might round to 1.
local SMALLEST_SHARE = 2 ^ -26

---@param active vgpu.Tensor
---@return vgpu.Path
function paths.root(active)
  return { condition = active, depth = 0, share = 1 }
end

---@param parent vgpu.Path
---@param condition vgpu.Tensor
---@param negated boolean
---@param share? number
---@return vgpu.Path
function paths.narrow(parent, condition, negated, share)
  return { parent = parent, condition = condition, negated = negated, depth = parent.depth + 1, share = share or 0.5 }
end

---Whether a point that is on `ancestor`, or any point if that is nil, is on the path.
---@param path vgpu.Path
---@param ancestor? vgpu.Path
---@return vgpu.Tensor
function paths.condition(path, ancestor)
  if path.whole and not ancestor then return path.whole end
  local own = path.negated and library.logical_not(path.condition) or path.condition
  if path.parent ~= ancestor then own = library.logical_and(paths.condition(path.parent, ancestor), own) end
  if not ancestor then path.whole = own end
  return own
end

local function share_of(path, ancestor)
  local share = 1
  while path ~= ancestor do
    share, path = share * path.share, path.parent
    if share % SMALLEST_SHARE ~= 0 then return 0 / 0 end
  end
  return share
end

---@param a vgpu.Path
---@param b vgpu.Path
---@return vgpu.Path either
---@return vgpu.Tensor choice true on one of them and false on the other
---@return boolean is_a whether it is true on a
function paths.join(a, b)
  ---@type any, any
  local ancestor, other = a, b
  while ancestor ~= other do
    if ancestor.depth < other.depth then
      ancestor, other = other, ancestor
    end
    ancestor = ancestor.parent
  end
  local share = share_of(a, ancestor) + share_of(b, ancestor)
  local either = ancestor
  if share ~= 1 then
    local condition = library.logical_or(paths.condition(a, ancestor), paths.condition(b, ancestor))
    either = paths.narrow(ancestor, condition, false, share)
  end
  local nearer = a.depth <= b.depth and a or b
  if nearer.parent == ancestor then return either, nearer.condition, (nearer == a) ~= (nearer.negated or false) end
  return either, paths.condition(nearer, ancestor), nearer == a
end

return paths
