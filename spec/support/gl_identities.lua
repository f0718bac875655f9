-- Expressions that a shader compiler would simplify if there were no NaN, infinity or -0, on GL against the CPU.

local vg = require "vgpu"

local SPECIAL = { vg.nan, vg.inf, -vg.inf, 0, -1 / math.huge, 1, -2.5, 3e38 }
local TESTS = { "less", "less_equal", "greater", "greater_equal", "equal", "not_equal" }

-- T stands for each comparison in turn.
local OF_TESTS = {
  "T(a, a)", "T(a, b):logical_not()", "T(a, b):logical_and(T(a, 1))", "T(a, b):logical_or(T(a, 1))",
  "T(a, 1):logical_and(T(b, 1))", "T(a, b):logical_or(T(b, a))", "T(a, b):logical_or(a:gt(b))", "T(a - b, 0)",
  "T(a:abs(), 0)", "T(a * a, 0)", "T(-a, -b)", "T(a + b, a)", "T(a:maximum(b), a)", "vg.where(T(a, b), a, b)",
  "vg.where(T(a, b), b, a)", "vg.where(T(a, 0), -a, a)", "vg.where(T(a, b), b - b, a)",
}
local OTHERS = {
  "a - a", "(a * b) - (a * b)", "-a + a", "(a + b) - b", "(a - b) + b", "a * 0", "a + 0", "0 - a", "a / a", "a * b / b",
  "a * (1 / a)", "1 / (1 / a)", "(a * a):sqrt()", "a:sqrt():square()", "a - a:floor()", "a % a", "vg.fmod(a, a)",
  "vg.floor_divide(a, a)", "a:maximum(a)", "a:minimum(b):maximum(a)", "vg.fmax(a, -a)", "vg.fdim(a, a)",
  "a:clip(0, 1)", "a:relu():relu()", "a:sign() * a:abs()", "(a - a):isnan()", "(a - a):astype 'bool'",
}

local function kernels()
  local lists = { OTHERS }
  for _, test in ipairs(TESTS) do
    local list = {}
    for i, text in ipairs(OF_TESTS) do list[i] = text:gsub("T", "vg." .. test) end
    lists[#lists + 1] = list
  end
  return lists
end

-- The sign of a zero counts, and that of a NaN does not.
local function shown(x) return x ~= x and "nan" or x == 0 and tostring(1 / x) or tostring(x) end

--- Raises, with every expression that differs in this dtype.
return function(dtype)
  local values, wrong = vg.array(SPECIAL, { dtype = dtype, device = "cpu" }), {}
  local fallbacks = vg.stats().fallbacks
  local a, b = vg.eval(values:repeat_(#SPECIAL), values:tile { #SPECIAL })
  for _, list in ipairs(kernels()) do
    local f = assert(loadstring("local vg, a, b = ... return " .. table.concat(list, ", ")))
    -- Row i is expression i, so that they are one shader.
    local compiled = vg.jit(function(x, y, row)
      local rows = x
      for i, result in ipairs { f(vg, x, y) } do rows = vg.where(row:eq(i), result:astype(dtype), rows) end
      return rows
    end)
    local numbers = vg.arange(1, #list + 1, { dtype = "int32", device = "cpu" }):reshape(-1, 1)
    local function in_full(x) return vg.eval(x:broadcast_to { #list, #a }:copy()):to "gl" end
    local want, got = { f(vg, a, b) }, compiled(in_full(a), in_full(b), in_full(numbers))
    assert(got.device == "gl")
    for i, theirs in ipairs(got:tolist()) do
      for at, value in ipairs(want[i]:astype(dtype):tolist()) do
        if shown(theirs[at]) ~= shown(value) then
          wrong[#wrong + 1] = ("%s is %s at %s, %s"):format(list[i], theirs[at], a[at], b[at])
          break
        end
      end
    end
  end
  assert(#wrong == 0, table.concat(wrong, "\n"))
  assert(vg.stats().fallbacks == fallbacks, "work fell back to the CPU")
end
