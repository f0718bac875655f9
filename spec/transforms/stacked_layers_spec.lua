-- The gradient of a scan over stacked layers, against that of a list of the same layers.

local support = require "spec.support"

-- peak_bytes never falls, so this has a process of its own, and ballast brings what is live up to the peak.
local COMPARE = [[
  local vg = require "vgpu"
  vg.config { device = "cpu", dtype = "float32" }
  local LAYERS, WIDTH = 6, 32
  local function weights(...) return vg.eval(0.1 * vg.randn(LAYERS, ...)) end
  local function cost(loss, layers, x)
    local slope = vg.jit(vg.grad(loss))
    collectgarbage() collectgarbage()
    local ballast = vg.eval(vg.zeros({ vg.stats().peak_bytes - vg.stats().live_bytes }, "uint8"):copy())
    local before, slopes = vg.stats(), vg.eval(slope(layers, x))
    local after = vg.stats()
    return slopes, after.peak_bytes - before.live_bytes, after.bytes_copied - before.bytes_copied, ballast
  end
  -- A list frees its activations as it makes gradients, but stacks stay whole. That costs `spare` of x's size.
  local function compare(layer, stacked, rows, spare)
    local x, list = vg.eval(vg.randn(rows, WIDTH)), {}
    for i = 1, LAYERS do list[i] = vg.eval(vg.tree_map(function(t) return t[i]:copy() end, stacked)) end
    local want, list_peak, list_copied = cost(function(layers, h)
      for _, each in ipairs(layers) do h = layer(h, each) end
      return h:square():mean()
    end, list, x)
    local function scanned(layers, h) return vg.scan(layer, h, layers):square():mean() end
    local got, peak, copied = cost(scanned, stacked, x)
    for name in pairs(stacked) do
      for i = 1, LAYERS do vg.testing.assert_allclose(got[name][i], want[i][name], { rtol = 1e-3, atol = 1e-5 }) end
    end
    assert(peak <= list_peak + spare * x.nbytes, "spare: " .. (peak - list_peak) / x.nbytes)
    assert(copied <= list_copied, "copied: " .. copied)
    return vg.explain(vg.grad(scanned), stacked, x):match("^(.-)\n\n")
  end
  -- Kernels that only move this many elements or more.
  local function count_copies(plan, least)
    local count = 0
    for size in plan:gmatch("for i < (%d+)\n +%w+%b[] = %w+%b[][ +0]*\n") do
      count = count + (tonumber(size) >= least and 1 or 0)
    end
    return count
  end
  local function block(h, p)
    local z = vg.layer_norm(h):matmul(p.qkv):reshape(-1, 32, 3, 2, WIDTH / 2):transpose { 3, 1, 4, 2, 5 }
    h = h + vg.scaled_dot_product_attention(z[1], z[2], z[3]):swapaxes(2, 3):reshape(h.shape):matmul(p.mix)
    return h + (vg.layer_norm(h):matmul(p.up) + p.bias):gelu():matmul(p.down)
  end
  local blocks = { qkv = weights(WIDTH, 3 * WIDTH), mix = weights(WIDTH, WIDTH), up = weights(WIDTH, 4 * WIDTH),
    bias = weights(4 * WIDTH), down = weights(4 * WIDTH, WIDTH) }
]]

local function check(source) support.succeeds(support.run_lua(COMPARE .. source, { env = { VGPU_CC = "none" } })) end

describe("the gradient of a scan over stacked layers", function()
  it("keeps a dense layer's result once, for its slope and for the next layer", function()
    check [[
      local function dense(h, p) return (h:matmul(p.weight) + p.bias):tanh() end
      compare(dense, { weight = weights(WIDTH, WIDTH), bias = weights(WIDTH) }, 1024, 3)
    ]]
  end)

  it("makes a transformer's activations in their stacks, and its slopes on the way back #large", function()
    check [[
      local plan = compare(block, blocks, 1024, 1)
      assert(count_copies(plan, 1024 * WIDTH) == 0, plan)
      assert(not plan:match("(.*)loop for"):find("sigmoid") and plan:find("sigmoid"), plan)
      assert(plan:find("{6, 98304} is new memory"), plan) -- queries, keys and values together
    ]]
  end)

  it("reads a checkpoint's weights, and writes their gradients, where they lie #large", function()
    check [[
      local plan = compare(vg.checkpoint(block), blocks, 1024, 4)
      assert(count_copies(plan, 1024 * WIDTH) == 1, plan) -- each layer's input, to its stack
      local function wide(h, p) return h:matmul(p.up):tanh():matmul(p.down) end
      plan = compare(vg.checkpoint(wide), { up = weights(WIDTH, 512), down = weights(512, WIDTH) }, 64, 20)
      assert(count_copies(plan, 512 * WIDTH) == 0, plan)
    ]]
  end)
end)
