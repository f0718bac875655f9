-- Trees in .npz and .safetensors files, and a training run that resumes from one.

local support = require "spec.support"
local vg = require "vgpu"

local raises, folder = support.raises, support.scratch()

local function described(tree)
  return vg.tree_map(function(x) return vg.is_tensor(x) and x.dtype .. " " .. tostring(x) or x end, tree)
end

-- It prints the bits of its last state. With "stop" it saves half way and ends, and with "resume" it starts from there.
local TRAINING = [[
  local vg, path, mode = require "vgpu", ...
  vg.random.seed(mode == "resume" and 2 or 1)
  local opt = vg.optim.adamw { lr = function(step) return 0.1 / step end }
  local params = { vg.randn(3, 3), vg.randn(3, 3), last = { scale = vg.ones(3, "float16") }, activation = {} }
  local run = { params = params, state = opt.init(params) }
  local function loss(p, x)
    return x:matmul(p[1]):dropout():rms_norm(p.last.scale):matmul(p[2]):cross_entropy { 1, 3 }
  end
  local train = vg.jit(function(p, state) return opt.step(p, vg.grad(loss)(p, vg.randn(2, 3)), state) end)
  if mode == "resume" then
    run = vg.load(path, { nested = true })
    vg.random.set_state(run.random)
  end
  while run.state.step:item() < (mode == "stop" and 3 or 6) do
    run.params, run.state = train(run.params, run.state)
  end
  run.random = vg.random.get_state()
  if mode == "stop" then vg.save(path, run) end
  for _, leaf in ipairs(vg.tree_leaves(run)) do print(leaf.dtype, leaf:tobytes():byte(1, -1)) end
]]

for _, extension in ipairs { "npz", "safetensors" } do
  describe("a tree in a ." .. extension .. " file", function()
    local path, x, y = folder .. "/tree." .. extension, vg.arange(3), vg.ones(3, "int8")
    local function back(tree, options)
      vg.save(path, tree, options or {})
      return described(vg.load(path, { nested = true }))
    end

    it("comes back with its lists and empty tables, and otherwise under dotted names", function()
      local long = vg.unstack(vg.arange(12))
      local tree = { layers = { { w = x }, {}, { x, y, on = false } }, long = long, torch = { ["0"] = x, ["1"] = y } }
      assert.same(described(tree), back(tree))
      local flat = vg.load(path)
      assert.is_true(flat["layers.1.w"] == x and flat["layers.3.2"] == y and flat["long.12"] == 11)
      assert.same(described { x, { w = y } }, back { x, { w = y } })
    end)

    it("comes back with its Lua numbers and lists of tensors, whether or not it was saved flat", function()
      local stamp, half = vg.array({ 2 ^ 53 + 1LL, 1, 2 }), x:astype("float16")
      for _, dtype in ipairs { "float32", "float64" } do
        vg.config { dtype = dtype }
        for _, value in ipairs {
          2 ^ 24 + 1, 0.1, -math.huge, false, {}, { {}, {} }, { 0.9, 0.999 }, { { 1, 2 }, { 3 } }, { true, 2 },
          vg.arange(1001):tolist(), { x }, { x, x }, { half, y }, { { y, half }, { x, { 0.1, 2, 3 } } },
          { y:sum(), 0.1, true }, { y:gt(0), x:astype("complex64") }, { stamp, x }, { vg.zeros(0), {} },
          vg.random.split(vg.random.key(1)),
        } do
          assert.same(described { a = value }, back { a = value })
          assert.same(described { a = { b = value } }, back { a = { b = value } })
        end
      end
      vg.save(path, { a = { 0.1, vg.nan } })
      assert.equal("nan", tostring(vg.load(path, { nested = true }).a[2]))
    end)

    it("keeps keys that are empty or hold dots, as a published model's do", function()
      local tree = { params = { ["h.0.w"] = x, ["h.0"] = { 1 }, h = { [""] = y } }, ["lr.max"] = 0.5 }
      assert.same(described(tree), back(tree))
      assert.is_true(vg.load(path)["params.h.0.w"] == x)
      local part = vg.load(path, { names = { "params.h.0.w" }, nested = true })
      assert.same(described { params = { ["h.0.w"] = x } }, described(part))
    end)

    it("stays flat if it can, with any names and with lists stacked, unless nested is asked for", function()
      local flat = { ["a.b"] = x, ["1"] = y, rows = { x, x } }
      vg.save(path, flat)
      assert.same(described { ["a.b"] = x, ["1"] = y, rows = vg.stack { x, x } }, described(vg.load(path)))
      assert.same({}, select(2, vg.load(path, { metadata = true })))
      assert.same(described(flat.rows), back({ rows = flat.rows }, { nested = true }).rows)
      assert.is_true(vg.load(path)["rows.2"] == x)
      assert.same(described { rows = { x, vg.ones(2) } }, back { rows = { x, vg.ones(2) } })
    end)

    it("has no list where PyTorch's names count from 0", function()
      assert.same(described { h = { ["0"] = { w = x }, ["1"] = { w = y } } }, back { ["h.0.w"] = x, ["h.1.w"] = y })
    end)

    it("cannot have keys that would come back as others, and the old file stays", function()
      vg.save(path, { a = { 1 }, ["a.b"] = y })
      local circle = {}
      circle.again = circle
      for words, branch in pairs {
        ["saved as 'a.b.c'"] = { ["b.c"] = x, b = { c = y } },
        ["written the same way"] = { x, ["1"] = y },
        ["pass for a position"] = { ["1"] = x },
        ["with no gap"] = { x, [3] = y },
        ["must be strings"] = { [0] = x, y },
        ["contain themselves"] = circle,
      } do
        raises(function() vg.save(path, { a = branch }) end, "save", words)
      end
      raises(function() vg.load(path, { nested = true }) end, "'a' names an array", "'a.b'")
    end)

    it("lets a run resume in another process, to the same bits", function()
      local script = support.write_file(folder .. "/train.lua", TRAINING)
      local function train(mode) return support.succeeds(support.run { "luajit", script, path, mode }) end
      local whole = train("whole")
      assert.are_not.equal(whole, train("stop"))
      assert.equal(whole, train("resume"))
    end)
  end)
end

describe("a note on a tree", function()
  it("that does not fit its array is an error, for a nested load alone", function()
    local function file(note, shape, size)
      local header = ('{"__metadata__":{"vgpu.tree:a":"%s"},"a":{"dtype":"U8","shape":[%s],"data_offsets":[0,%d]}}')
        :format(note, shape, size)
      local bytes = vg.array(#header, "uint64"):tobytes() .. header .. ("\1"):rep(size)
      return support.write_file(folder .. "/noted.safetensors", bytes)
    end
    assert.same({ a = { 1, 5 } }, vg.load(file("list lua 5;", "2", 2), { nested = true }))
    for _, note in ipairs { "", "lua", "5;", "list lua;", "list lua lua lua;", "each each lua;", "int7;", "lua;x" } do
      raises(function() vg.load(file(note, "2", 2), { nested = true }) end, "note on 'a'", "without nested")
      assert.equal(2, vg.load(file(note, "2", 2)).a.size)
    end
    raises(function() vg.load(file("lua;", "1000000,1000000,0", 0), { nested = true }) end, "note on 'a'")
    raises(function() vg.save(folder .. "/x.safetensors", {}, { metadata = { ["vgpu.tree:a"] = "" } }) end, "kept for")
  end)
end)
