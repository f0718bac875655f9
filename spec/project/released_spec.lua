-- What has been released stays: every name and parameter in Lua, and all of vgpu.h. The lists are in released/, and
-- whatever is added to the interface passes without a change to them.

local registry = require "vgpu.names.registry"
local signature = require "vgpu.names.signature"
local support = require "spec.support"
local vg = require "vgpu"

local CONSTANTS = [[
  bfloat16 bool complex128 complex64 dist e euler_gamma fft float16 float32 float64 inf int16 int32 int64 int8
  linalg nan newaxis pi random testing uint16 uint32 uint64 uint8 version]]
local PROPERTIES = "shape dtype ndim size nbytes device T mT"
local KEYWORD_SPELLINGS = {
  axis = "dim dims", axes = "dims", keepdims = "keepdim", min = "a_min", max = "a_max", m = "M", k = "diagonal",
  axis1 = "dim1", axis2 = "dim2", num = "steps", a = "shape alpha", alpha = "negative_slope",
}

-- Why a call that suited the released signature might not suit today's, or nil.
local function signature_break(released, current)
  local old, new = signature.parse(released), signature.parse(current)
  for position, name in ipairs(old.names) do
    if new.names[position] ~= name then return ("%s is no longer parameter %d"):format(name, position) end
  end
  if new.required > old.required then return new.names[new.required] .. " is now required" end
  if old.spread and new.spread ~= old.spread then return old.names[old.spread] .. " no longer takes several numbers" end
  if old.variadic and not new.variadic then return "it no longer takes any number of arguments" end
  if new.variadic and next(old.optional) then return "it no longer takes keywords" end
end

-- The same for a line of names.txt.
local function line_break(line)
  local released, name, aliases = line:match("^(([%w_.]+)%b())(.*)")
  local entry = registry.find(name)
  if not entry then return "it has gone" end
  for alias in aliases:gmatch("%S+") do
    if registry.find(alias) ~= entry then return alias .. " no longer names it" end
  end
  return signature_break(released, entry.signature)
end

describe("the released Lua interface", function()
  it("keeps every function, with its other names and its parameters in their places", function()
    local breaks, count = {}, 0
    for line in support.read_file("spec/project/released/names.txt"):gmatch("\n([^#\n]+)") do
      local problem = line_break(line)
      breaks[#breaks + 1], count = problem and line .. ": " .. problem, count + 1
    end
    assert.same({}, breaks)
    assert(count >= 536, "names.txt has lost lines")
  end)

  it("keeps its constants, its properties and the other spellings of keywords", function()
    for name in CONSTANTS:gmatch("%S+") do assert(rawget(vg, name), name) end
    for name in PROPERTIES:gmatch("%S+") do assert.not_equal("function", type(vg.zeros(2, 2)[name]), name) end
    for name, spellings in pairs(KEYWORD_SPELLINGS) do
      local parsed = signature.parse(("f(%s?)"):format(name))
      for spelling in spellings:gmatch("%S+") do assert.equal(7, (signature.bind(parsed, { [spelling] = 7 }))) end
    end
  end)

  it("would notice what goes or moves, and lets additions pass", function()
    assert.equal("it has gone", line_break("no_such_function(x)"))
    assert.equal("cos no longer names it", line_break("sin(a) cos"))
    for _, current in ipairs { "f(x, b?, a?)", "f(y, a?, b?)", "f(x, a?)", "f(x, a, b?)", "f(x, a?, b?, ...)" } do
      assert(signature_break("f(x, a?, b?)", current), current)
    end
    assert(signature_break("f(shape...)", "f(shape)") and signature_break("f(x, ...)", "f(x)"))
    assert.is_nil(signature_break("f(x, a?)", "f(x?, a?, b?)"))
  end)
end)

describe("the released C interface", function()
  local header = support.read_file("engine/vgpu.h")

  local function build_against(text)
    local folder = support.scratch()
    support.write_file(folder .. "/vgpu.h", text)
    return support.run { "cc", "-std=c11", "-I" .. folder, "spec/project/released/interface.c", "build/vgpu/libvgpu.so",
      "-o", folder .. "/program" }
  end

  it("keeps every function, constant and field", function() support.succeeds(build_against(header)) end)

  it("would notice what goes or moves, and lets additions pass", function()
    for name, edit in pairs {
      vg_unpin = { "VG_API vg_status vg_unpin%b();", "" },
      vg_count_up = { "int64_t size, vg_dtype dtype", "vg_dtype dtype, int64_t size" },
      VG_PROD = { "VG_SUM, VG_PROD", "VG_SUM, VG_MEAN, VG_PROD" },
      vg_index_entry = { "double first, last", "double last, first" },
      vg_hidden = { "vg_version%(void%)", '%0 __asm__("vg_hidden")' },
    } do
      local result = build_against((header:gsub(unpack(edit))))
      assert.not_equal(0, result.status, name)
      assert.matches(name, result.stderr, 1, true)
    end
    support.succeeds(build_against(header:gsub("VG_ANY, VG_ALL", "%0, VG_ADDED") .. "int vg_added(void);\n"))
  end)
end)
