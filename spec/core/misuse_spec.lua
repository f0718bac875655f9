-- No call, however wrong, may crash, hang, take huge memory, or raise an error that is not one of vgpu's own.

local support = require "spec.support"
local vg = require "vgpu"

local function run(source)
  local folder = support.scratch()
  local prelude = ('package.path = %q .. package.path local misuse = require "spec.support.misuse" '):format(
    ("%s/?.lua;%s/?/init.lua;"):format(support.root, support.root)
  )
  local timeout = os.getenv("MISUSE_TRIES") and 86400 or 300
  support.write_file(folder .. "/script.lua", prelude .. source)
  local result = support.run("VGPU_CC=none luajit script.lua; exit $?", { cwd = folder, timeout = timeout })
  return result, support.read_file(folder .. "/call"):match("[^\n]*"), folder
end

describe("strange arguments", function()
  it("make every public name, operator and returned function return or raise a clear error", function()
    local result, call, folder = run [[
      local seed, tries = tonumber(os.getenv "MISUSE_SEED" or 1), tonumber(os.getenv "MISUSE_TRIES" or 30)
      local faults, share = misuse.run { seed = seed, tries = tries }
      assert(io.open("faults", "w")):write(table.concat(faults, "\n"))
      assert(share > 0.2 and share < 0.8, "the share of calls that return is " .. share)
    ]]
    assert(result.status == 0, ("exit status %d in %s\n%s"):format(result.status, call, result.stderr:sub(-1000)))
    assert.equal("", support.read_file(folder .. "/faults"))
  end)

  it("would show up a bare Lua error, and a hang", function()
    local result, call = run [[
      local function try(code)
        local target = { name = code, code = code, parameters = { "x" }, required = 1, is_handle = {} }
        return misuse.run { seed = 1, tries = 1, targets = { target }, seconds = 0.2 }
      end
      io.stderr:write(try("require('vgpu.trace.trees').count()")[1])
      try("vg.while_loop(returning(true), same, 1)")
    ]]
    assert.matches("trees.lua:%d+: attempt to", result.stderr)
    assert.is_true(result.status > 128)
    assert.matches("while_loop", call)
  end)
end)

describe("what a call was given", function()
  it("may be freed before its pullback is called", function()
    local x = vg.array { 1, 2 }
    local y, pullback = vg.vjp(vg.square, x)
    x:free()
    y:free()
    assert.same({ 2, 4 }, pullback(1):tolist())
  end)

  it("is no list if other keys make up for its gaps, which __index could then fill with anything", function()
    for key, words in pairs { [0] = "key '0'", [1.5] = "key '1.5'", [9] = "gaps" } do
      local list = { 1, 2, 3, 4 }
      list[key], list[3] = 0, nil
      support.raises(function() return vg.array(list) end, words)
    end
  end)

  it("may grow while switch traces it", function()
    local branches = {}
    branches[1] = function()
      branches[math.min(#branches + 1, 5000)] = branches[1]
      return #branches
    end
    assert.equal(2, vg.item(vg.switch(1, branches)))
  end)

  it("may be a tensor of argnums, but not a list of primals with a vast gap", function()
    assert.equal(3, vg.grad(vg.multiply, vg.array { 2 })(3, 4)[1]:item())
    support.raises(function() vg.jvp(vg.sin, { [2 ^ 40] = 1 }, { [2 ^ 40] = 1 }) end, "jvp: ", "7000 primals")
  end)
end)
