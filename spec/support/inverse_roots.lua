-- A script that prints the worst error, in units of epsilon, of quotients by roots in code that is compiled under
-- fastmath. It fails if a special value comes out differently than in Lua.

local vg = require "vgpu"

local SPECIAL = { 0, -0.0, math.huge, -math.huge, 0 / 0, -2 }
local FORMS = {
  function(x) return 1 / math.sqrt(x) end,
  function(x) return 3 / (x * math.sqrt(x)) end,
  function(x)
    local r = math.sqrt(x)
    return 3 / r ^ 3
  end,
}

local function all_forms(x) return FORMS[1](x), FORMS[2](x), FORMS[3](x) end

local worst = 0
for dtype, about in pairs { float32 = { 2 ^ -23, 2 ^ -140 }, float64 = { 2 ^ -52, 2 ^ -1050 } } do
  local epsilon, denormal, numbers = about[1], about[2], {}
  for i = 1, 50003 do numbers[i] = i % 997 == 0 and SPECIAL[i % #SPECIAL + 1] or 2 ^ (i % 120.001 - 60) end
  numbers[5], numbers[105] = denormal, -denormal
  local x = vg.array(numbers, dtype)
  local kernel = vg.vectorize(all_forms, { fastmath = true })
  assert(vg.explain(vg.jit(function(v) return kernel(v) end, { fastmath = true }), x):find("rsqrt"))
  local results = { kernel(x) }
  numbers = x:tolist()
  for k, form in ipairs(FORMS) do
    for i, got in ipairs(results[k]:tolist()) do
      local want = form(numbers[i])
      if i == 5 and k > 1 then
        assert(got == math.huge)
      elseif want ~= want or want == 0 or math.abs(want) == math.huge then
        assert(got == want or got ~= got and want ~= want, tostring(numbers[i]))
      else
        assert(got == got)
        worst = math.max(worst, math.abs(got / want - 1) / epsilon)
      end
    end
  end
end
print(worst)
