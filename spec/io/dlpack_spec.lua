-- DLPack, through structures that are declared here as another library would declare them.

local ffi = require "ffi"
local formats = require "spec.support.formats"
local support = require "spec.support"
local tensors = require "spec.support.tensors"
local vg = require "vgpu"

ffi.cdef [[
typedef struct {
  void *data; int32_t device, device_id, ndim; uint8_t code, bits; uint16_t lanes;
  int64_t *shape, *strides; uint64_t byte_offset;
} DLTensor;
typedef struct DLManagedTensor { DLTensor t; void *context; void (*deleter)(void *); } DLManagedTensor;
typedef struct DLManagedTensorVersioned {
  uint32_t major, minor; void *context; void (*deleter)(void *); uint64_t flags; DLTensor t;
} DLManagedTensorVersioned;
char *spec_map(void *, size_t, int, int, int, long) __asm__("mmap");
int spec_protect(void *, size_t, int) __asm__("mprotect");
]]

local check, raises = tensors.check, support.raises
local TYPES = {
  bool = { 6, 8 }, int8 = { 0, 8 }, int16 = { 0, 16 }, int32 = { 0, 32 }, int64 = { 0, 64 }, uint8 = { 1, 8 },
  uint16 = { 1, 16 }, uint32 = { 1, 32 }, uint64 = { 1, 64 }, float16 = { 2, 16 }, bfloat16 = { 4, 16 },
  float32 = { 2, 32 }, float64 = { 2, 64 }, complex64 = { 5, 64 }, complex128 = { 5, 128 },
}

local deletions, kept = 0, {}
local count_deletion = ffi.cast("void (*)(void *)", function() deletions = deletions + 1 end)

local function offer(data, dtype, shape, strides, skip, c_type)
  local managed = ffi.new(c_type or "DLManagedTensor")
  local sizes, steps = ffi.new("int64_t[?]", #shape, shape), strides and ffi.new("int64_t[?]", #strides, strides)
  table.insert(kept, { data, sizes, steps })
  managed.t = ffi.new("DLTensor", data, 1, 0, #shape, TYPES[dtype][1], TYPES[dtype][2], 1, sizes, steps, skip or 0)
  managed.deleter = count_deletion
  return managed
end

local function collect()
  for _ = 1, 3 do collectgarbage() end
end

local function address(pointer) return tonumber(ffi.cast("uintptr_t", pointer)) end

describe("DLPack's header", function()
  it("gives an empty tensor no data", function()
    local pointer = vg.zeros(0, 3):to_dlpack()
    assert.equal(0, address(pointer.dl_tensor.data))
    check(vg.from_dlpack(pointer), "float64", { 0, 3 }, {})
  end)

  it("lets the CPU read pinned and managed memory", function()
    for _, device in ipairs { 3, 11, 13 } do
      local managed = offer(ffi.new("int32_t[2]", 4, 5), "int32", { 2 })
      managed.t.device = device
      check(vg.from_dlpack(managed), "int32", { 2 }, { 4, 5 })
    end
  end)
end)

describe("x:to_dlpack", function()
  it("describes x's own memory, for every dtype", function()
    for dtype, codes in pairs(TYPES) do
      local x = formats.noise(support.random(6), dtype, { 2, 3 })
      local pointer = x:to_dlpack()
      local t = ffi.cast("DLManagedTensor *", pointer).t
      assert.same({ 1, 2, codes[1], codes[2], 1 }, { t.device, t.ndim, t.code, t.bits, t.lanes })
      assert.equal(address(x:data()), address(t.data) + tonumber(t.byte_offset))
      local back = vg.from_dlpack(pointer)
      assert.same({ dtype, x.shape, x:tobytes() }, { back.dtype, back.shape, back:tobytes() })
      assert.not_equal(address(x:data()), address(back:data()))
    end
  end)

  it("shares a view by its strides, and marks a versioned tensor read-only", function()
    local x = vg.eval(vg.arange(12):reshape(3, 4))
    local pointer = x[{ { 2, 3 } }].T:to_dlpack { versioned = true }
    local managed = ffi.cast("DLManagedTensorVersioned *", pointer)
    assert.same({ 1, 1, address(x:data() + 4) }, { managed.major, tonumber(managed.flags), address(managed.t.data) })
    assert.is_true(managed.t.strides[0] == 1 and managed.t.strides[1] == 4)
    check(vg.from_dlpack(pointer, { copy = false }), "float64", { 4, 2 }, { 4, 8, 5, 9, 6, 10, 7, 11 })
  end)

  it("keeps the memory, unchanged, until the deleter is called, from either device", function()
    for _, device in ipairs { "cpu", "gl" } do
      local x = vg.arange(100000, { device = device }) + 1
      local managed, ref = ffi.cast("DLManagedTensor *", x:to_dlpack()), vg.ref(x)
      x:free()
      collect()
      ref[100000] = -1
      ref:free()
      assert.equal(100000, ffi.cast("double *", managed.t.data)[99999])
      assert.is_true(support.stats_delta(function() managed.deleter(managed) end).live_bytes <= -800000)
    end
  end)

  it("can be taken once, and not from a Ref or a trace", function()
    local pointer = vg.ones(3):to_dlpack()
    vg.from_dlpack(pointer, { copy = false })
    raises(function() vg.from_dlpack(pointer) end, "already")
    raises(function() vg.ref(vg.ones(3)):to_dlpack() end, ":get()")
    raises(function() vg.jit(function(x) x:to_dlpack() end)(vg.ones(3)) end, "traced")
  end)
end)

describe("vg.from_dlpack", function()
  before_each(function()
    collect()
    deletions = 0
  end)

  it("follows strides and byte offsets, copying or not", function()
    local data = ffi.new("int16_t[8]", 0, 1, 2, 3, 4, 5, 6, 7)
    for _, copy in ipairs { true, false } do
      local function taken(...) return vg.from_dlpack(offer(data, "int16", ...), { copy = copy }) end
      check(taken({ 2, 3 }, nil, 2), "int16", { 2, 3 }, { 1, 2, 3, 4, 5, 6 })
      check(taken({ 2, 2 }, { 4, 1 }), "int16", { 2, 2 }, { 0, 1, 4, 5 })
      check(taken({ 2, 3 }, { 1, -2 }, 12) + 0, "int16", { 2, 3 }, { 6, 4, 2, 7, 5, 3 })
      check(taken({ 2, 1, 2 }, { 0, 2 ^ 60, 3 }):to("gl"), "int16", { 2, 1, 2 }, { 0, 3, 0, 3 })
      check(taken({ 2 }, nil, 2):view("int32"), "int32", { 1 }, { 0x20001 })
      check(taken({}, nil, 6), "int16", {}, { 3 })
      check(vg.from_dlpack(offer(nil, "int8", { 0, 2 }), { copy = copy }), "int8", { 0, 2 }, {})
    end
  end)

  it("copies by default, and calls the deleter at once, in a hot loop too", function()
    local data = ffi.new("double[2]", 1, 2)
    local managed, x = offer(data, "float64", { 2 }), nil
    for _ = 1, 300 do x = vg.from_dlpack(managed) end
    data[0] = 9
    assert.same({ 300, { 1, 2 } }, { deletions, x:tolist() })
    managed.deleter = nil
    assert.same({ 9, 2 }, vg.from_dlpack(ffi.cast("void *", managed)):tolist())
    assert.same({ 1, 2 }, vg.from_dlpack(x):tolist())
  end)

  it("shares with copy = false, and calls the deleter once, after the last user is gone", function()
    local data = ffi.new("double[4]", 1, 2, 3, 4)
    local managed = offer(data, "float64", { 4 }, nil, 0, "DLManagedTensorVersioned")
    managed.major = 1
    local x = vg.from_dlpack(managed, { copy = false })
    raises(function() vg.from_dlpack(managed) end, "already")
    local pointer, view = x:to_dlpack(), x[{ { 2, 3 } }]
    assert.equal(address(data), address(pointer.dl_tensor.data))
    x:free()
    pointer.deleter(pointer)
    collect()
    assert.same({ 0, { 2, 3 } }, { deletions, view:tolist() })
    view:free()
    collect()
    assert.equal(1, deletions)
  end)

  it("never writes to shared memory, or reads past its end", function()
    local PAGES, READ, READ_WRITE, PRIVATE_ANONYMOUS = 2 ^ 17, 1, 3, 0x22
    local memory = ffi.C.spec_map(nil, 2 * PAGES, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0)
    ffi.copy(memory, vg.ones(PAGES / 4, "float32"):tobytes(), PAGES)
    assert.same({ 0, 0 }, { ffi.C.spec_protect(memory, PAGES, READ), ffi.C.spec_protect(memory + PAGES, PAGES, 0) })
    for _, n in ipairs { 1, 37, PAGES / 4 - 1, PAGES / 4 } do
      local start = memory + PAGES - 4 * n
      local function shared() return vg.from_dlpack(offer(start, "float32", { n }), { copy = false }) end
      local function total(f)
        local x = shared()
        local y = f(x)
        x:free()
        return (vg.is_ref(y) and vg.freeze(y) or vg.eval(y)):sum():item()
      end
      assert.equal(3 * n, total(function(x) return x * 2 + 1 end))
      assert.equal(n, total(function(x) return x:log():exp() end))
      assert.equal(n, total(function(x) return x:matmul(x) end))
      assert.equal(n + 4, total(function(x) return x:at(1):set(5) end))
      assert.equal(n + 4, total(function(x) return vg.fori_loop(1, 4, function(_, c) return c:at(1):add(1) end, x) end))
      assert.equal(n, total(function(x) return vg.ref(x, { pin = true }) end))
      assert.equal(2 * n, total(function(x) return x + vg.ones(1, { dtype = "float32", device = "gl" }) end))
      local x = shared()
      local ref = vg.ref(x)
      x:free()
      ref[1] = 5
      assert.equal(n + 4, ref:get():sum():item())
    end
  end)

  it("repairs in a copy what it cannot share", function()
    local data = ffi.new("uint8_t[8]", 0, 7, 0, 0, 0)
    check(vg.from_dlpack(offer(data, "int32", { 1 }, nil, 1)), "int32", { 1 }, { 7 })
    assert.equal("\0\1", vg.from_dlpack(offer(data, "bool", { 2 })):tobytes())
    raises(function() vg.from_dlpack(offer(data, "int32", { 1 }, nil, 1), { copy = false }) end, "aligned")
    raises(function() vg.from_dlpack(offer(data, "bool", { 2 }), { copy = false }) end, "0 or 1")
  end)

  it("refuses what it cannot read, and leaves it with the caller", function()
    local data = ffi.new("double[2]")
    for field, case in pairs { device = { 2, "device" }, lanes = { 4, "lanes" }, bits = { 80, "80 bits" },
      ndim = { 17, "16" }, data = { nil, "NULL" }, shape = { nil, "NULL" } } do
      local managed = offer(data, "float64", { 2 })
      managed.t[field] = case[1]
      raises(function() vg.from_dlpack(managed) end, case[2])
    end
    raises(function() vg.from_dlpack(offer(data, "float64", { -2 })) end, "negative")
    raises(function() vg.from_dlpack(offer(data, "float64", { 5 }, { 2 ^ 62 })) end, "stride")
    raises(function() vg.from_dlpack(ffi.new("DLManagedTensorVersioned")) end, "version 0")
    raises(function() vg.from_dlpack(ffi.cast("void *", 0)) end, "NULL")
    raises(function() vg.from_dlpack(ffi.new("struct { int a; }")) end, "expected a DLManagedTensor")
    raises(function() vg.from_dlpack(newproxy()) end, "got a userdata")
    local untaken = vg.ones(3):to_dlpack(true)
    raises(function() vg.from_dlpack(untaken, { versioned = false }) end, "made this one with true")
    untaken.deleter(untaken)
    raises(function() vg.from_dlpack(ffi.new("DLTensor")) end, "bare DLTensor")
    raises(function() vg.from_dlpack(ffi.cast("DLTensor *", ffi.new("DLTensor"))) end, "bare DLTensor")
    for _, other in ipairs { 5, 5LL, "text", data, io.stdout, vg.ref(vg.ones(1)) } do
      raises(function() vg.from_dlpack(other) end, "DLManagedTensor")
    end
    assert.equal(0, deletions)
  end)
end)
