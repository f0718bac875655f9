-- vmap of branches, loops and derivatives, against a plain loop over the rows.

local lanes = require "spec.support.lanes"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

local agree, check, check_subsets, loop = lanes.agree, lanes.check, lanes.check_subsets, lanes.loop
local identity, positions, sample = lanes.identity, lanes.positions, lanes.sample
local counting, raises = tensors.counting, support.raises

local function in_range(x, i)
  return vg.cond(vg.logical_and(i:ge(1), i:le(#x)), function()
    return x[i]
  end, function()
    return -1
  end)
end

local function halvings(x, max_steps)
  local function halve(carry)
    return { x = carry.x / 2, count = carry.count + 1 }
  end
  local last = vg.while_loop(function(carry)
    return carry.x:gt(1)
  end, halve, { x = x, count = 0 }, max_steps)
  return last.x, last.count
end

tensors.on_each_device("vmap of control flow", function()
  it("lets each lane take its own branch", function()
    local branches = {
      function(x)
        return x * 2, 1
      end,
      function(x)
        return x:flip(), x[1]
      end,
      function(x)
        return -x, 3
      end,
    }
    check_subsets(function(i, x)
      return vg.switch(i, branches, x)
    end, positions { 2, 3, 1, 2 }, sample(4, 2))
    check_subsets(function(p, x)
      return vg.cond(p:gt(0), branches[1], branches[2], x)
    end, sample(4), sample(4, 2))
  end)

  it("lets each lane take its own number of turns", function()
    check(halvings, { 1 }, vg.array { 0.5, 100, 3, 1 })
    local function sum(first, last, x)
      return vg.fori_loop(first, last, function(i, s)
        return s + x[i]
      end, 0)
    end
    check_subsets(sum, positions { 1, 4, 9, 2 }, positions { 3, 4, 2, 4 }, sample(4, 4))
    assert.same({ 0 }, vg.vmap(halvings)(vg.zeros(0)).shape)
    assert.same({ 0 }, vg.vmap(sum)(positions {}, positions {}, vg.zeros(0, 4)).shape)
  end)

  it("finds the carries that come to differ only on a later turn", function()
    check_subsets(function(first, xs)
      local last, ys = vg.scan(function(c, x)
        return { c[2], c[3], c[1] + x }, c[1]
      end, { first, 0, 1 }, xs)
      return ys, unpack(last)
    end, sample(3), sample(3, 5))
  end)

  it("checks no range in a lane that is idle", function()
    local x = counting { 3 }
    check_subsets(in_range, counting { 4, 3 }, positions { 2 ^ 30, 2, -2 ^ 30, 0 })
    local function never(v)
      return vg.cond(v:gt(9), function(i)
        return x[i]
      end, function()
        return v
      end, 7)
    end
    check(never, { 1 }, x)
    local pick = vg.custom_jvp(function(i)
      return x[i]
    end, error)
    check(function(v)
      return vg.cond(v:gt(9), pick, function()
        return v
      end, 7)
    end, { 1 }, x)
    check(function(v)
      return vg.cond(v:lt(5), function()
        return (halvings(v, 2))
      end, identity, v)
    end, { 1 }, x ^ 4)
  end)

  it("does not wait for a loop in a branch that no lane takes", function()
    local function endless(v)
      return vg.while_loop(function()
        return true
      end, identity, v)
    end
    check(function(v)
      return vg.cond(v:gt(9), endless, identity, v)
    end, { 1 }, sample(3))
  end)

  it("checks the lanes that are not idle", function()
    local x = counting { 3 }
    raises(function()
      vg.vmap(function(i)
        return x[i]
      end)(positions { 1, 4 }):tolist()
    end, "position 4", "size 3")
    raises(function()
      vg.vmap(function(i)
        return in_range(x, i)
      end)(vg.array { 9, 1.5 }):tolist()
    end, "1.5")
    raises(function()
      vg.vmap(function(i)
        return vg.switch(i, { vg.exp }, i)
      end)(x):tolist()
    end, "out of range")
    raises(function()
      vg.vmap(halvings, { 1, false })(vg.array { 2, 100 }, 3):tolist()
    end, "max_steps")
  end)

  it("changes Refs only in lanes that are not idle", function()
    local total, rows = vg.ref(vg.zeros(3)), vg.ref(vg.zeros(3, 3))
    vg.vmap(function(n, row)
      vg.fori_loop(1, n, function(i)
        total:addupdate(1, i)
        vg.cond(n:eq(i), function()
          row[i] = 9
        end, function()
          row:addupdate(i, i)
        end)
      end)
    end)(positions { 3, 0, 2 }, rows)
    assert.same({ 2, 2, 1 }, total:get():tolist())
    assert.same({ { 1, 2, 9 }, { 0, 0, 0 }, { 1, 9, 0 } }, rows:get():tolist())
  end)

  it("updates a Ref in place in branches and loops that differ between lanes", function()
    local size = 10000
    local rows = vg.ref(vg.zeros(2, size))
    local fill = vg.vmap(function(row, n)
      vg.fori_loop(1, n, function(i)
        vg.cond(vg.less(i, n), function()
          row[i] = i
        end, function()
          row:addupdate(-1, i)
        end)
      end)
    end)
    local whole_selections = 0
    for line in tostring(vg.make_program(fill, rows, positions { 3, 1 })):gmatch("[^\n]+") do
      if line:find(size .. "} = where") then whole_selections = whole_selections + 1 end
    end
    fill(rows, positions { 3, 1 })
    assert.same({ { 1, 2, -1, 0 }, { -1, 0, 0, 0 } }, rows[{ {}, { 1, 4 } }]:tolist())
    assert.equal(0, whole_selections)
  end)

  it("launches as many kernels for many lanes as for few", function()
    local w, total = sample(3, 3), vg.ref(vg.zeros(3))
    local function f(x, i)
      total:addupdate(x[i], i)
      return in_range(w:matmul(x):cumsum(), i),
        vg.grad(function(v)
          return (halvings(v, 4))
        end)(x[1]:clip(5, 7))
    end
    local function launches(size)
      local x, i = vg.eval(sample(size, 3), vg.ones({ size }, "int32"))
      return support.stats_delta(function()
        vg.eval(vg.vmap(f)(x, i))
      end).dispatches
    end
    launches(4)
    assert.equal(launches(4), launches(500))
  end)
end)

tensors.on_each_device("vmap with derivatives", function()
  local function summed(f)
    return function(...)
      return f(...):sum()
    end
  end

  -- Both orders of the transforms must give what a loop over gradients does. w is shared.
  local function check_gradients(f, x, w)
    local each = vg.grad(f, { argnums = { 1, 2 } })
    local function gradients(...)
      return unpack(each(...))
    end
    local dx, dw = loop(gradients, { 1, false }, x, w)
    assert.is_true(vg.isfinite(dx):all() and vg.isfinite(dw):all())
    agree({ vg.vmap(gradients, { 1, false })(x, w) }, { dx, dw })
    agree(vg.grad(summed(vg.vmap(f, { 1, false })), { argnums = { 1, 2 } })(x, w), { dx, dw:sum(1) })
  end

  local function if_positive(f)
    return function(x, w)
      return vg.cond(x:gt(0), summed(f), function()
        return x * 2
      end, x, w)
    end
  end

  it("takes no NaN from a branch that a lane does not take", function()
    local x, w = vg.array { 4, -1, 0, 2 }, counting { 10, 10 }
    check_gradients(
      if_positive(function(v, m)
        return (v * m):sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m:matmul(v:sqrt():broadcast_to { 10 }):sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m[v:abs()]:at(1):set(m[1][2]) * v:sqrt()
      end),
      x,
      w
    )
    check_gradients(
      if_positive(function(v, m)
        return m:sqrt() * v
      end),
      -x:abs(),
      -w
    )
  end)

  it("takes no NaN from a lane that has finished", function()
    check_gradients(function(x, w)
      return vg.while_loop(function(v)
        return v:gt(1)
      end, function(v)
        return ((v - 1) * w):sqrt():sum()
      end, x, 6)
    end, vg.array { 30, 0.5, 3, 1 }, vg.array { 0.1, 0.2 })
  end)

  it("goes forwards through any number of turns, and backwards only with max_steps", function()
    local x = vg.array { 0.5, 100, 3 }
    agree({ select(2, vg.jvp(summed(vg.vmap(halvings)), { x }, { x })) }, { 0.5 + 100 / 128 + 3 / 4 })
    raises(function()
      vg.grad(summed(vg.vmap(halvings)))(x)
    end, "max_steps")
  end)

  it("keeps custom rules", function()
    local function product(x, w)
      return (x * w):sum()
    end
    local forward = vg.custom_jvp(product, function(p, t)
      return product(p[1], p[2]), t[1] * 3 + t[2]:sum() * p[1]
    end)
    local backward = vg.custom_vjp(product, function(x, w)
      return product(x, w), { x, w }
    end, function(saved, dy)
      return dy * 3, saved[2]:ones_like() * saved[1] * dy
    end)
    local x, w = vg.array { 1, -2, 4 }, sample(2)
    for _, f in ipairs { forward, backward } do
      agree(
        vg.grad(summed(vg.vmap(f, { 1, false })), { argnums = { 1, 2 } })(x, w),
        { vg.full({ 3 }, 3), vg.full({ 2 }, 3) }
      )
      check_gradients(f, x, w)
      check_gradients(
        if_positive(function(v, m)
          return f(v:sqrt(), m):sqrt()
        end),
        x,
        w:abs()
      )
    end
  end)

  it("draws random numbers for each lane, but not for each column of a Jacobian", function()
    local drawn = vg.vmap(vg.jacfwd(function(x)
      return x:sum() * vg.rand()
    end))(vg.zeros(2, 2)):tolist()
    assert.same({ drawn[1][1], drawn[2][1] }, { drawn[1][2], drawn[2][2] })
    assert.are_not.equal(drawn[1][1], drawn[2][1])
  end)

  it("differentiates through Refs, and twice", function()
    local function squares(x)
      local total, rows = vg.ref(vg.zeros {}), vg.ref(x)
      vg.vmap(function(row)
        vg.cond(row:get():gt(0), function()
          row:set(row:get() ^ 1.5)
        end, function() end)
        total:addupdate(row:get() ^ 2)
      end)(rows)
      return total:get()
    end
    agree({ vg.grad(squares)(vg.array { 2, -1 }) }, { vg.array { 12, -2 } })
    agree({ vg.hessian(squares)(vg.array { 2, -1 }) }, { vg.array { { 12, 0 }, { 0, 2 } } })
  end)
end)

-- VGPU_SPEC_PROGRAMS=n tries more.
tensors.on_each_device("vmap of random programs", function(device)
  local count = tonumber(os.getenv("VGPU_SPEC_PROGRAMS")) or (device == "cpu" and 30 or 2)
  local AXES = { 1, 1, 1, false, false }

  -- Outside a trace an element is a Lua number, which has no methods.
  local function traced(f)
    return function(...)
      return vg.jit(f)(...)
    end
  end

  local function for_random_programs(for_reverse_mode, compare)
    for seed = 1, count do
      local random = lanes.seed(seed)
      local f, source = lanes.random_function(device == "cpu" and 3 or 2, for_reverse_mode)
      local size = random.integer(1, 5)
      local function whole_numbers()
        return positions(random.list(size, function()
          return random.integer(-2, 7)
        end))
      end
      local ok, message = pcall(compare, f, sample(size, 4), whole_numbers(), whole_numbers(), sample(4), sample(4, 4))
      assert(ok, ("seed %d: %s\n%s"):format(seed, message, source))
    end
  end

  it("gives the results and effects of a loop, alone and nested", function()
    for_random_programs(false, function(f, v, k, n, w, m)
      local function with_total(run)
        local total = vg.ref(vg.zeros(4))
        local first, second = run(function(a, b, c, d, e)
          return f(a, b, c, d, e, total)
        end)
        return { first, second, total:get() }
      end
      local function mapped(g)
        return vg.vmap(g, AXES)(v, k, n, w, m)
      end
      agree(
        with_total(mapped),
        with_total(function(g)
          return loop(traced(g), AXES, v, k, n, w, m)
        end),
        1e-9
      )
      local outer, ns, ws = { false, false, 1, 1, false }, vg.stack { n, k }, vg.stack { w, -w }
      agree(
        with_total(function(g)
          return vg.vmap(vg.vmap(g, AXES), outer)(v, k, ns, ws, m)
        end),
        with_total(function(g)
          return loop(vg.vmap(g, AXES), outer, v, k, ns, ws, m)
        end),
        1e-9
      )
    end)
  end)

  it("gives the gradients of a loop, inside grad and around it", function()
    for_random_programs(true, function(f, ...)
      local function loss(run)
        return function(v, k, n, w, m)
          local total = vg.ref(vg.zeros(4))
          local first, second = run(function(a, b, c, d, e)
            return f(a, b, c, d, e, total)
          end)(v, k, n, w, m)
          return (first * second):sum() + total:get():sum()
        end
      end
      local options = { argnums = { 1, 4, 5 } }
      local function gradients(...)
        return unpack(vg.grad(loss(identity), options)(...))
      end
      local dv, dw, dm = loop(gradients, AXES, ...)
      agree({ vg.vmap(gradients, AXES)(...) }, { dv, dw, dm }, 1e-8)
      agree(
        vg.grad(
          loss(function(g)
            return vg.vmap(g, AXES)
          end),
          options
        )(...),
        { dv, dw:sum(1), dm:sum(1) },
        1e-8
      )
    end)
  end)
end)
