-- The bit operators of newer LuaJITs. An older one cannot parse them, so there the kernel is written with arithmetic,
-- whose opcode is changed as it is read.

local util = require "jit.util"
local vg = require "vgpu"

local HAS_OPERATORS = loadstring("return 1 & 2") ~= nil
local UNM, ADDVV = 20, 32
local OPERATORS = {
  { "~a", "bnot", 89 }, { "a & b", "band", 90 }, { "a | b", "bor", 91 }, { "a ~ b", "bxor", 92 },
  { "a << b", "lshift", 93 }, { "a >> b", "rshift", 94 }, { "a ~>> b", "arshift", 95 },
}

describe("a kernel", function()
  local read = util.funcbc
  after_each(function() util.funcbc = read end)

  for _, operator in ipairs(OPERATORS) do
    local formula, name, opcode = unpack(operator)
    it("computes " .. formula .. " as bit." .. name .. " does", function()
      if not HAS_OPERATORS then
        formula = name == "bnot" and "-a" or "a + b"
        util.funcbc = function(f, pc)
          local word, modes = read(f, pc)
          local op = bit.band(word, 255)
          return (op == UNM or op == ADDVV) and word - op + opcode or word, modes
        end
      end
      local kernel = vg.vectorize(loadstring("return function(a, b) return " .. formula .. " end")())
      local a, b, want = { 5, -77, 2 ^ 31 - 1, -2 ^ 31, 12 }, { 3, 2, 33, 31, -1 }, {}
      for i = 1, #a do want[i] = bit[name](a[i], b[i]) end
      assert.same(want, kernel(vg.array(a, "int32"), vg.array(b, "int32")):tolist())
    end)
  end
end)
