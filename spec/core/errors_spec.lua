-- What every mistake has in common: an error at the caller's line that names the op.

local support = require "spec.support"
local vg = require "vgpu"

local raises = support.raises

-- The code is on line 2 of a chunk of its own.
local function message_of(code, ...)
  return raises(function() assert(loadstring("local vg, x = ...\n" .. code, "=script"))(vg, vg.zeros(2, 3)) end, ...)
end

describe("an error", function()
  for code, name in pairs {
    ["vg.sin('text')"] = "sin",
    ["x:sum(5)"] = "sum",
    ["vg('mean', x, 5)"] = "mean",
    ["vg.dispatch('softmax', x, 5)"] = "softmax",
    ["local _ = x + vg.zeros(4)"] = "add",
    ["local _ = {} / x"] = "divide",
    ["local _ = x[3]"] = "index",
    ["x[1] = 0"] = "index",
    ["x:at(3):add(1)"] = "at:add",
    ["local _ = x < 1"] = "<",
    ["local _ = x.nothing_like_it"] = "vgpu",
    ["vg.config{threads = -1}"] = "config",
    ["vg.testing.assert_allclose(x, x + 1)"] = "testing.assert_allclose",
    ["for i = 1, 500 do local _ = x:reshape(i < 500 and 6 or 7) end"] = "reshape",
  } do
    it(
      "in " .. code .. " has the line and the op",
      function() assert.matches("^script:2: " .. name .. ": ", message_of(code)) end
    )
  end

  it(
    "after a tail call has the nearest line that is left",
    function() assert.matches("^script:3: sum: ", message_of("local function f() return x:sum(5) end\nf()")) end
  )

  it("says what it got and what it wanted", function()
    message_of("vg.sin()", "a tensor", "got nil")
    message_of("x:sum{keepdims = 1}", "true or false", "got 1")
    message_of("x:astype(x)", "dtype", "got a tensor")
    message_of("x:astype('float23')", "float23", "float32")
    message_of("x:item()", "one element", "{2, 3}")
    message_of("vg.sin(x, x)", "2 arguments", "(a)")
    message_of("x:free() x:sin()", "freed")
  end)
end)

describe("an error from any depth of the library's folders", function()
  local errors = require "vgpu.core.errors"
  local find_caller = errors.find_caller
  after_each(function() errors.find_caller = find_caller end)

  -- Also gives the nearest module that was running when the error was raised.
  local function raised_in(code)
    local module
    function errors.find_caller()
      for level = 2, 9 do
        module = debug.getinfo(level, "S").source:sub(#errors.LIBRARY + 1)
        if module ~= "core/errors.lua" then break end
      end
      return find_caller()
    end
    local message = message_of(code)
    return module, message
  end

  for module, code in pairs {
    ["core/dtypes.lua"] = "x:astype('float23')",
    ["names/lookup.lua"] = "local _ = vg.nothing_like_it",
    ["ops/linalg/products.lua"] = "vg.dot(x, vg.zeros(2, 2, 2))",
    ["ops/random/keys.lua"] = "vg.random.split(x)",
    ["kernel/compiler/compilation.lua"] = "vg.vectorize(function(a) return a .. a end)",
  } do
    it("blames the user's line, from " .. module, function()
      local raiser, message = raised_in(code)
      assert.equal(module, raiser)
      assert.matches("^script:2: ", message)
    end)
  end

  it("does so wherever the library is installed, even beside the user's script", function()
    local folder = support.scratch()
    support.succeeds(support.run { "cp", "-r", "lua/vgpu", folder })
    local script = support.write_file(folder .. "/vgpu_user.lua", 'local vg = require "vgpu"\nvg.random.split(1)')
    local path = ("%s/?.lua;%s/?/init.lua;;"):format(folder, folder)
    local result = support.run({ "luajit", script }, { env = { LUA_PATH = path } })
    assert.matches("vgpu_user.lua:2: random.split: ", result.stderr, 1, true)
  end)
end)

describe("a hot loop over tables", function()
  it("sees every key, which LuaJIT's own pairs does not always", function()
    local source = [[
      local vg = require "vgpu"
      for i = 1, 3000 do
        local cycle, list = { vg.ones(1) }, {}
        cycle[3], cycle[2] = cycle, cycle
        for j = 1, i % 7 do list[j] = j end
        vg.array(list)
        assert(not pcall(vg.array, { 1, nil, 3 }) and not pcall(vg.array, { 1, key = 2 }))
        local message = select(2, pcall(vg.array, cycle))
        assert(message:find("contain themselves"), message)
      end]]
    support.succeeds(support.run_lua(source))
  end)
end)

describe("a table of keywords", function()
  local x = vg.ones(2, 3)

  it("may not hold an unknown key, or repeat an argument", function()
    raises(function() return x:sum { axes = 1 } end, "'axes'", "axis, dtype, keepdims")
    raises(function() return x:sin { axis = 1 } end, "no keywords")
    raises(function() return x:sum(1, { axis = 2 }) end, "'axis'", "twice")
  end)

  it("is never modified", function()
    local keywords = { dim = 1, keepdims = true }
    x:sum(keywords)
    assert.same({ dim = 1, keepdims = true }, keywords)
  end)

  it("may be empty, but never stands for a required argument", function()
    assert.same({}, x:sum({}).shape)
    assert.same({ 0 }, vg.array({}).shape)
    raises(function() return x:roll { shift = 1 } end, "key 'shift'")
  end)
end)
