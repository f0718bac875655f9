-- An access to a Ref costs the size of what it touches, however the program is run.

local vg = require "vgpu"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local updates = require "spec.support.updates"

local function bytes_copied(action) return support.stats_delta(action).bytes_copied end

tensors.on_each_device("updates of a Ref", function(device)
  it("copy it at most once in all, when there is one for each element", function()
    updates.check_all(device == "cpu" and 256 or 16)
  end)

  it("copy it once after a whole get, and never after a partial one", function()
    local ref = vg.ref(vg.zeros(1000))
    local function write_twice() ref[1], ref[2] = 1, 2 end
    write_twice()
    local part = ref:get { { 1, 999 } }
    assert.equal(0, bytes_copied(write_twice))
    local all = ref:get()
    assert.equal(8000, bytes_copied(write_twice))
    assert.same({ 1, 1 }, { part[1], all[1] })
  end)
end)

describe("updates of a Ref", function()
  it("copy only the border under jit, when they replace the rest of a shared array", function()
    local INNER = { 2, -2 }
    for _, case in ipairs { { { 20000 }, { INNER } }, { { 150, 160 }, { INNER, INNER } },
      { { 100, 3, 200 }, { INNER, {}, { 3, -1 } } } } do
      local shape, window = unpack(case)
      local rows = vg.eval(vg.rand { 2, unpack(shape) })
      local old, new = vg.eval(rows[2]), vg.eval(rows[1][window])
      local ref = vg.ref(old)
      local write = vg.jit(function(r, x) r[window] = x end)
      assert.equal(8 * (old.size - new.size), bytes_copied(function() write(ref, new) end))
      assert.is_true(vg.array_equal(ref:get(window), new))
      ref:addupdate(old[window] - new, window)
      vg.testing.assert_allclose(ref:get(), rows[2], { atol = 1e-15 })
    end
  end)

  it("copy no more when it is pinned", function() updates.check_all(16, { pin = true }) end)

  it("copy no more without a C compiler", function()
    local source = 'require("spec.support.updates").check_all(256) print(require("vgpu").stats().compiles)'
    assert.equal("0\n", support.succeeds(support.run_lua(source, { env = { VGPU_CC = "none" } })))
  end)

  it("that overlap and leave only a border write each element once, and keep the border", function()
    local start = vg.eval((vg.arange(3 * 120 * 130) % 7):reshape(3, 120, 130))
    local to, from = { {}, { 3, -2 }, { 1, -4 } }, { {}, { 1, -4 }, { 4, -1 } }
    local inside = vg.pad(vg.ones(3, 117, 127), { { 0, 0 }, { 2, 1 }, { 0, 3 } })
    local moved = vg.pad(start[from], { { 0, 0 }, { 2, 1 }, { 0, 3 } })
    local function set(ref) ref[to] = 2 * ref[from] end
    local function add(ref) ref:addupdate(2 * ref[from], to) end
    for update, want in pairs { [set] = start * (1 - inside) + 2 * moved, [add] = start + 2 * moved } do
      for _, pin in ipairs { false, true } do
        for _, run in ipairs { update, vg.jit(update) } do
          local ref = vg.ref(start, { pin = pin })
          run(ref)
          assert.is_true(ref:get() == want)
        end
      end
    end
  end)

  it("that overlap take a temporary only the size of the write", function()
    local output = support.succeeds(support.run_lua [[
      local vg = require "vgpu"
      local ref = vg.ref(vg.arange(1e6))
      ref[1] = 0
      local function shift() ref[{{2, 10001}}] = ref[{{1, 10000}}] end
      for _, run in ipairs {shift, vg.jit(shift)} do
        collectgarbage()
        run()
      end
      print(vg.stats().peak_bytes, ref[10001])
    ]])
    local peak, last = output:match "(%d+)%s+(%d+)"
    assert.equal("9998", last)
    assert.is_true(tonumber(peak) < 8e6 + 2 * 8e4, output)
  end)
end)
