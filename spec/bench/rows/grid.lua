-- One formula with its operands in three layouts, and a sum along each axis, at four sizes and in both float dtypes.

local works = { multiply_add = require("spec.bench.rows.expressions").works.multiply_add }

function works.multiply_add_transposed(a, b) return a * b.T + a end
function works.column_sums(x) return x:sum(1) end
function works.row_sums(x) return x:sum(2) end

-- Threads do not pay at the small sizes, so Numba also runs without them there.
local SMALL = { "numpy", "jax", "numba", "numba_serial", "numexpr" }
local LARGE = { "numpy", "jax", "numba", "numexpr" }
local SIZES = { { "1K", 32, SMALL }, { "64K", 256, SMALL }, { "1M", 1024, LARGE }, { "16M", 4096, LARGE } }

local sections = { works = works }
for _, dtype in ipairs { "float32", "float64" } do
  local section = {
    title = "a*b + a and sums under jit, on square matrices of " .. dtype,
    defaults = { mode = "jit", dtype = dtype },
  }
  for _, size in ipairs(SIZES) do
    local label, side, peers = unpack(size)
    local square = { side, side }
    local function add(name, work, inputs, streams)
      name = ("%s, %s %s"):format(name, label, dtype)
      table.insert(section, { name = name, work = work, inputs = inputs, peers = peers,
        streams = label == "16M" and streams or nil,
        headline = name == "contiguous, 16M float32" and "a*b + a under jit, 16M elements" or nil })
      return section[#section]
    end
    -- A peer frees each result at once. So does vgpu inside vg.scope, but otherwise its results wait for the collector,
    -- and at these sizes that takes them out of a cache that would have held them.
    local function add_elementwise(name, work, inputs, streams)
      local row = add(name, work, inputs, streams)
      if label ~= "64K" and label ~= "1M" then return end
      local scoped = add(name .. " in a scope", work, inputs)
      row.target, scoped.target, scoped.mode = 0.6, 0.95, "scoped"
    end
    add_elementwise("contiguous", "multiply_add", { square, square }, "add")
    add_elementwise("broadcast", "multiply_add", { square, { side } }, "copy")
    add_elementwise("transposed", "multiply_add_transposed", { square, square })
    add("column sums", "column_sums", { square }, "read")
    add("row sums", "row_sums", { square }, "read")
  end
  table.insert(sections, section)
end
return sections
