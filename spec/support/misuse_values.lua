-- The arguments that spec/support/misuse.lua tries, as Lua source, so that a failing call can be pasted and run.

local ffi = require "ffi"
local vg = require "vgpu"

local function lines(text)
  local list = {}
  for item in text:gmatch("%s*([^;\n]*[^;%s])") do
    list[#list + 1] = item
  end
  return list
end

--- What that source may call.
local scope = setmetatable({ vg = vg, ffi = ffi }, { __index = _G })

function scope.ramp(shape, dtype)
  local size = vg.zeros(shape).size
  return (vg.arange(size) * 7 % 5 + 1):reshape(shape):astype(dtype or "float64")
end

function scope.freed(x)
  x:free()
  return x
end

function scope.frozen(view)
  local ref = vg.ref(vg.ones(3, 3))
  local kept = view and ref:at(view) or ref
  vg.freeze(ref)
  return kept
end

function scope.spoiled()
  local ref = vg.ref(vg.ones(3))
  assert(not pcall(vg.jit(function(i) ref[i] = 0 end), 4) or not pcall(vg.eval, ref))
  return ref
end

function scope.stale(make)
  local kept
  vg.make_program(function(x)
    kept = make(x)
    vg.discard(kept)
  end, vg.ones(3))
  return kept
end

function scope.cycle(key)
  local cycle = {}
  cycle[1], cycle[key] = cycle, cycle
  return cycle
end

function scope.nested(depth)
  local inner = 1
  for _ = 1, depth do
    inner = { inner }
  end
  return inner
end

local WRITERS = { npy = vg.save, npz = vg.savez, png = vg.imwrite, csv = vg.savetxt }
function scope.saved(path)
  local file = io.open(path)
  if file then file:close() else WRITERS[path:match("%a+$")](path, scope.ramp({ 3, 3 }, "uint8")) end
  return path
end

function scope.same(...) return ... end
function scope.total(...) return vg.sum(vg.sin((...))) end
function scope.both(a, b) return vg.add(a, b), b end
function scope.line()
  local parameters = { { "a", 1 }, { "b", 0 } }
  return vg.ufunc { function(x, a, b) return a * x + b end, variables = { "x" }, parameters = parameters }
end

-- No size here is one that a machine could hold but only slowly.
local strange = lines [[
  nil; true; false; 0; -1; -7; 1.5; 17; 0/0; 1/0; -1/0; 2^40; 2^41; -2^40; 2^53; 2^62; 2^63; -2^63; 1e300; 5e-324
  -1ULL; 0x8000000000000000LL; 3LL; 1i; ""; "3"; "int8"; "%s%n%"; "a\0b"; ("x"):rep(5000); "..."; "\255\n"
  {}; {{}}; {"a"}; {key = 1}; {1, nil, 3}; {1, {1}}; {0}; {0, 0}; {-1, -1}; {1, 1}; {0/0, 1/0}; {2^40, 2^40}; {2^62, 2}
  {0, 2^40}; {1, 2^53}; {-2^62, 2^62}; {true, false}; {[0] = 1}; {[1.5] = 1}; {[2^40] = 1}; {[{}] = 1}
  {{1, 2}, {3}}; {print}; {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}; vg.ones(300):tolist()
  cycle(2); cycle("key"); nested(3000)
  setmetatable({}, {}); setmetatable({1, 2}, {__metatable = 1}); vg.newaxis; vg.ds(1, 1); vg.linalg; vg
  io.stdin; newproxy(); coroutine.create(same); ffi.cast("void *", 0); ffi.new("int[2]"); ffi.typeof("int")
  ffi.new("float", 2); vg.is_ref; function() end; function() return "text" end; function(x) return vg.free(x) end
  vg.zeros(0); vg.zeros(0, 3); vg.zeros(3, 0); vg.zeros(0, 0); vg.zeros({0}, "int64"); vg.zeros({2, 0, 2}, "complex64")
  vg.zeros(0, 2^40); vg.zeros(2^40, 0); vg.zeros({2^23, 2^17, 0}, "int32"); vg.array(2); vg.array(1, "bool")
  vg.array(0/0); vg.full({3}, 0/0); vg.full({3, 3}, 0/0); vg.full({3, 3}, 1/0); vg.zeros(3, 3); vg.array{-1/0, 0, 1e308}
  vg.array({-2^63, 2^62, 0}, "int64"); vg.array{-1ULL}; vg.array({-128, 127}, "int8"); vg.array(2^62, "int64")
  vg.array{true, false, true}; ramp({3}, "float16"); ramp({3, 3}, "bfloat16"); ramp({3, 3}, "complex128")
  ramp({3, 3}, "bool"); ramp({3, 3}, "uint8"); ramp{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2}
  freed(vg.ones(3)); freed(vg.ref(1)); {freed(vg.ones(3))}; vg.ref(vg.ones(3)); {vg.ref(1), 2}; frozen(); frozen(1)
  spoiled(); stale(vg.sin); stale(vg.sum); stale(vg.ref); stale(vg.any); {stale(vg.sin)}; vg.ones(3):at(1)
]]

local TENSORS = [[
  ramp{3}; ramp{3}; ramp{3, 3}; ramp{3, 3} + 9 * vg.eye(3); ramp{2, 3}; ramp{3, 2}.T; ramp{2, 2, 4}; ramp{1, 2, 4, 4}
  ramp({4}, "float32"); ramp({3}, "int32"); ramp({2, 3}, "uint8"); ramp({3}, "complex64"); 2; {1, 2, 3}
]]
local FLAG, COUNT = "true; false", "1; 2; 3"

-- Values that tend to be accepted, by the parameter's name, so that calls get past their first checks.
local BY_NAMES = {
  ["axis axis1 axis2 axisa axisb axisc source destination start"] = "1; 2; -1",
  ["axes"] = "{1, 2}; {2, 1}; {-1}; 1",
  ["shape s sizes reps"] = "{3}; {2, 3}; {3, 3}; 3; {3, -1}",
  ["n m N k kth i num count length deg ndim ndmin offset shift sections repeats decimals"] = COUNT,
  ["ind minlength seed first last precision edgeitems"] = COUNT,
  ["max_steps max_iterations skiprows stop step size groups root argnums static ddof correction"] = COUNT,
  ["kernel_size stride padding dilation pad_width stat_length usecols in_axes out_axes"] = "1; 2; {1, 2}",
  ["rtol atol tol rcond tolerance alpha beta dx d period discont base initial"] = "0.5; 1; 2",
  ["value scale lam q"] = "0.5; 1; 2; {0.1, 1}",
  ["lr eps momentum dampening weight_decay label_smoothing max_norm"] = "0; 0.5",
  ["low vmin min_val baseline"] = "0",
  ["high vmax max_val threshold linewidth quality width height"] = "9; 80",
  ["max_bytes"] = "1e6",
  ["dtype from to class"] = '"float32"; "float64"; "int32"; "uint8"; "bool"; "complex64"; "float16"',
  ["device"] = '"cpu"',
  ["keepdims equal_nan endpoint retstep copy upper hermitian lower unit_diagonal full_matrices compute_uv pin"] = FLAG,
  ["approximate sparse reverse disk compress fastmath stable descending right largest sorted assume_unique"] = FLAG,
  ["invert return_index return_indices return_inverse return_counts returned rowvar density include_initial"] = FLAG,
  ["full cov increasing replace grid colorbar has_aux holomorphic ceil_mode count_include_pad versioned tiled"] = FLAG,
  ["pred trans suppress should_discharge software_gpu progress training nested align_corners antialias"] = FLAG,
  ["mode"] = '"wrap"; "clip"; "same"; "full"; "valid"; "reflect"; "edge"; "mean"; "linear_ramp"; "median"; "complete"',
  ["ord p"] = '1; 2; 0.5; -1/0; "fro"; "nuc"; {0.2, 0.3, 0.5}',
  ["method side norm order"] = '"nearest"; "right"; "ortho"; "F"',
  ["kind casting bitorder trim"] = '"stable"; "safe"; "little"; "f"',
  ["bins"] = '3; {0, 2, 9}; "auto"; "fd"; {2, 2}',
  ["range xlim ylim extent"] = "{0, 9}; {{0, 9}, {0, 9}}; {0, 1, 0, 1}",
  ["condition where mask"] = "vg.array{true, false, true}; ramp{3, 3}:gt(2)",
  ["positions sorter"] = '1; vg.array{1, 2, 2}; vg.array({{1, 2, 1}}, "int64"); {vg.array{1}, vg.array{2}}',
  ["index"] = '1; {1, 2}; {{1, 2}}; {"...", -1}; vg.array{1, 1}; vg.ds(1, 2); {{-1, 1, -1}, vg.newaxis}',
  ["tensors matrices choices blocks keys primals tangents inputs"] =
    "{ramp{3}}; {ramp{3}, ramp{3}}; {ramp{3, 3}, ramp{3, 3}}",
  ["conditions"] = "{vg.array{true, false, true}}",
  ["tree init xs"] = "ramp{3}; {a = ramp{3}, ramp{3, 3}}; 1",
  ["f fn fwd bwd rule body if_true if_false"] = "same; total; both; vg.sin",
  ["branches functions"] = "{same}; {vg.sin, vg.cos}",
  ["cond"] = "vg.is_ref",
  ["ref"] = "vg.ref(ramp{3, 3}); vg.ref(ramp{3}, true); vg.ref(ramp{3, 3}):at{{1, 2}}; vg.ref(ramp{3, 3}).T",
  ["key"] = "vg.random.key(1)",
  ["program"] = "vg.make_program(vg.get, vg.ref(1))",
  ["model"] = "line()",
  ["declaration"] = "{function(x, a, b) return x end, like = line()}",
  ["subscripts"] = '"ij,jk"; "ii"; "i,i->"; "...i->i..."',
  ["path file"] = '"a.npy"; "a.npz"; "a.safetensors"; "a.csv"; "a.csv.gz"; "a.png"; "a.jpg"; "a.svg"',
  ["format fmt"] = '"%g"; "%d"',
  ["delimiter sep newline header footer comments title xlabel ylabel label doc cache_dir decimal"] = '","; "text"',
  ["compile"] = '"wait"',
  ["name"] = '"own_op"',
  ["names"] = '{"a", "b", "c"}; {"x"}',
  ["metadata"] = '{a = "b"}; true',
  ["xscale yscale"] = '"log"',
}

local usual = {}
for names, text in pairs(BY_NAMES) do
  for name in names:gmatch("%S+") do
    usual[name] = lines(text)
  end
end

function scope.store(target, key, value) target[key] = value end
function scope.structure() return (select(2, vg.tree_flatten { 1, a = 2 })) end
function scope.rows(x) for i in ipairs(x) do if i == 3 then return end end end
function scope.returning(a, b) return b == nil and function() return a end or function() return a, b end end

-- The calls that have no name. Each $name is an argument, and each @name one that must be a tensor or a Ref.
local forms = lines [[
  @x + $x; $x - ramp{3}; ramp{3} * $x; ramp{3} / $x; ramp{3} % $x; ramp{3} ^ $x; ramp{1} .. $x; ramp{1} < $x
  $x <= ramp{1}; ramp{3} == $x; vg.ref(1) == $x; -@x; #@x; @x.shape; @x.dtype; @x.ndim; @x.size; @x.nbytes; @x.device
  @x.T; @x.mT; tostring(@x); @x == @x; @x < @x; @x .. @x; @x:sum($axis); @x[$index]; @x[{$i, $i}]; @x[{{$i, $i, $i}}]
  @x[vg.ds($i, $i, $i)]; vg[$name]; vg.linalg[$name]; vg('sum', $x, $axis); store(@ref, $index, $x)
  store(@ref, {$i, {$i, $i}}, $x); rows(@x); @ref:at($index):get($index); @ref:at($index):set($x, $index)
  @ref:reshape($shape):addupdate($x); @ref:bitcast($dtype):swap($x); @ref:transpose($axes):get()
  ramp{3, 3}:at($index):set($x); ramp{3, 3}:at($index):add($x); ramp{3, 3}:at($index):multiply($x)
  ramp{3, 3}:at($index):min($x); ramp{3, 3}:at($index):max($x); ramp{3}:at(1).set($x, $x)
  vg.make_program(both, ramp{3}, 1)($x, $x); vg.discharge(vg.make_program(vg.swap, vg.ref(ramp{3}), 1))($x, $x)
  select(2, vg.vjp(vg.sin, ramp{3}))($x); vg.jit(same)($tree, $x); vg.jit(same, 1)($tree); vg.jit(returning($tree))()
  vg.vmap(returning($tree))(ramp{3}); vg.grad(returning($x))(1); vg.jacfwd(returning($tree))(1)
  vg.jacrev(returning($tree))(1); vg.cond(true, returning($tree), returning($tree))
  vg.scan(returning($init, $tree), $init, ramp{3}); vg.fori_loop(1, 2, returning($init), $init)
  vg.while_loop(returning($pred), same, 1, 2); vg.vmap(same, {$in_axes, $in_axes}, {$in_axes})($x, $tree)
  vg.grad(vg.custom_jvp(vg.sum, returning($k, $k)))(1)
  vg.grad(vg.custom_vjp(vg.sum, returning($k, $tree), returning($k)))(1)
  vg.vectorize(function(a, b) return a < b and a or b end)($x, $x); vg.vectorize(returning($k))(1); line()($x, $k, $k)
  line()($x, {a = $k, out = $ref, ignore = $mask}); line()($x, {device = $device}); line():jacobian($x, {a = $k})
  line():with{a = $k}($x); line():with($tree); line():source($device); line().jacobian($model, $x)
  vg.ufunc{function(x, a) return a end, variables = $x, parameters = $x}
  vg.ufunc{function(x, a) return a end, variables = {'x'}, parameters = {{'a', $k, bounds = $range, fit = $full}}}(1)
  vg.ufunc{function(x, t) return t[x] + #t end, variables = {'x'}, constants = {'t'}}($k, $x)
  vg.ufunc{function(x, a, b) return a end, like = $model, fastmath = $full}
  vg.fit(line(), {$x}, $x, {initial = {a = $k}, weights = $k}); vg.fit(line(), {ramp{3}}, $x, {estimator = 'poisson'})
  vg.from_dlpack(vg.to_dlpack($x, $full), $copy); vg.save($path, {a = $x, b = $x}, {metadata = $metadata})
  vg.optim.adam($lr).init($tree); vg.optim.sgd().step($tree, $tree, $tree); vg.tree_unflatten(structure(), $tensors)
  vg.optim.sgd(returning($lr)).step(ramp{3}, $x, vg.optim.sgd().init(ramp{3}))
  vg.pad(ramp{3, 3}, {{$k, $k}}, $mode)
]]

-- Arguments that work, where chance would seldom find any.
local starts = {
  conv1d = "ramp{1, 2, 4}; ramp{2, 2, 3}",
  conv2d = "ramp{1, 2, 4, 4}; ramp{2, 2, 3, 3}",
  batch_norm = "ramp{2, 3}; vg.ref(ramp{3}); vg.ref(ramp{3})",
  conv_transpose2d = "ramp{1, 2, 4, 4}; ramp{2, 2, 3, 3}",
  cross_entropy = "ramp{2, 3}; {1, 3}",
  dispatch = '"add"; ramp{3}; 1',
  frombuffer = '("x"):rep(16)',
  fromfile = 'saved "b.npy"; "uint8"',
  help = '"sum"',
  imread = 'saved "b.png"',
  imwrite = '"a.jpg"; ramp({3, 3}, "uint8")',
  interpolate = 'ramp{1, 2, 4, 4}; 3; nil; "bicubic"',
  isdtype = '"int8"; "integral"',
  issubdtype = '"int8"; "integer"',
  load = 'saved "b.npz"',
  loadtxt = 'saved "b.csv"',
  make_program = "both; ramp{3}; 1",
  promote_types = '"int8"; "float16"',
  searchsorted = "vg.arange(4); ramp{3}",
  vectorize = "math.sin",
}
for name, text in pairs(starts) do
  starts[name] = lines(text)
end

return { forms = forms, starts = starts, scope = scope, strange = strange, usual = usual, tensors = lines(TENSORS) }
