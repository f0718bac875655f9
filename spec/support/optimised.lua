-- Compares a stateful function, optimised, with the same run op by op.

local assert = require "luassert"
local vg = require "vgpu"

local optimised = {}

-- Every bit of the final state, or the error without the caller's name and line.
local function outcome(run_state, f, state)
  local ok, final = pcall(run_state(f), state)
  if not ok then return "error: " .. tostring(final):gsub("^.-run_state[%w_]*: ", "") end
  local bytes = {}
  for i, tensor in ipairs(final) do bytes[i] = tensor:tobytes() end
  return (table.concat(bytes):gsub(".", function(byte) return ("%02x"):format(byte:byte()) end))
end

--- Asserts that `f`, given a list of Refs that hold `state`, does the same either way. Returns the error, if any.
function optimised.compare(f, state, label)
  local want = outcome(vg.run_state_reference, f, state)
  assert.equal(want, outcome(vg.run_state, f, state), label)
  return want:match("^error: (.*)")
end

--- The same, for a function that must not fail.
function optimised.agrees(f, state, label) assert.is_nil(optimised.compare(f, state, label)) end

return optimised
