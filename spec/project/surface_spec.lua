-- What holds for every name: a spec calls it, one module defines it, and the files written from it are current.

local support = require "spec.support"
local vg = require "vgpu"

local function own_names()
  local names = {}
  for _, group in pairs(vg.list_ops()) do
    for _, name in ipairs(group) do
      if vg.help(name):match("^[%w_.]+") == name then names[#names + 1] = name end
    end
  end
  table.sort(names)
  return names
end

local function output(source) return support.succeeds(support.run_lua(source)) end

describe("every name", function()
  --- Notes what this source calls as vg.name, vg.space.name or :name, or through a local that holds a namespace.
  local function note_calls(called, source)
    source = source:gsub("%-%-[^\n]*", "")
    local prefixes = { ["%f[%w]vg%."] = "", [":"] = "" }
    for names, values in source:gmatch("local ([%w_, ]+) = ([%w_., ]+)\n") do
      local next_value = values:gmatch("[%w_.]+")
      for name in names:gmatch("[%w_]+") do
        local space = (next_value() or ""):match("^vg%.(%a+)$")
        if space then prefixes["%f[%w]" .. name .. "%."] = space .. "." end
      end
    end
    for pattern, prefix in pairs(prefixes) do
      for name in source:gmatch(pattern .. '([%w_.]+)%s*[({"]') do
        called[prefix .. name] = true
      end
    end
    return called
  end

  local function uncalled(called)
    local reached, missing = {}, {}
    for name in pairs(called) do
      if vg.has(name) then reached[vg.help(name):match("^[%w_.]+")] = true end
    end
    for _, name in ipairs(own_names()) do
      if not reached[name] then missing[#missing + 1] = name end
    end
    return " " .. table.concat(missing, " ") .. " "
  end

  it("is called by a spec, itself or by another spelling", function()
    local called = {}
    for path in support.succeeds(support.run "ls spec/*/*_spec.lua spec/support/*.lua"):gmatch("%S+") do
      if path ~= "spec/project/surface_spec.lua" then note_calls(called, support.read_file(path)) end
    end
    assert.equal("  ", uncalled(called))
  end)

  it("would be missed if it were only mentioned", function()
    local missing = uncalled(note_calls({}, "vg.arcsin(x) x:sum{} local f = vg.cos -- vg.tan(x)"))
    for name, is_missed in pairs { asin = false, sum = false, cos = true, tan = true } do
      assert.equal(is_missed, missing:find(" " .. name .. " ", 1, true) ~= nil, name)
    end
  end)

  it("has help that gives the meaning of each option, and a call that parses", function()
    local registry, usage = require "vgpu.names.registry", require "vgpu.names.usage"
    local wanted = {}
    for _, name in ipairs(own_names()) do
      local options, text = usage.options(registry.find(name)), vg.help(name)
      for _, option in ipairs(options) do
        local line = ("[%s]\n%s = AN EXAMPLE VALUE | what it means (its default)"):format(name, option.name)
        wanted[#wanted + 1] = not option.text and line or nil
        if option.text then
          assert.matches(("\n    %s: %s\n"):format(option.name, option.text), text, 1, true)
          assert(loadstring("return " .. option.example), name .. ": the example of " .. option.name .. " is not Lua")
        end
      end
      assert(#options == 0 or loadstring(text:match("Example: ([^\n]*)")), name .. ": its call is not Lua")
    end
    assert(#wanted == 0, "fill these in, and add them to lua/vgpu/names/meanings.lua:\n" .. table.concat(wanted, "\n"))
    assert.matches("\n    like: .*Example: local line = vg.ufunc{", vg.help("ufunc"))
  end)

  it("has one definition, and no other spelling hides it", function()
    local clashes = output [[
      local registry = require "vgpu.names.registry"
      local definer, alias, owners = registry.definer, registry.alias, {}
      local function claim(name, owner)
        if (owners[name] or owner) ~= owner then print(name) end
        owners[name] = owner
      end
      function registry.definer(...)
        local define = definer(...)
        return function(text, ...)
          claim(text:match("^[%w_.]+"), define)
          return define(text, ...)
        end
      end
      function registry.alias(name, others)
        for other in others:gmatch("%S+") do claim(other, name) end
        alias(name, others)
      end
      local vg = require "vgpu"
      vg.list_ops()
      for name in pairs(owners) do
        if not registry.find(name) or registry.constants[name] then print(name) end
      end]]
    assert.equal("", clashes)
  end)
end)

describe("the first use of a name", function()
  local function modules_loaded_by(name, preamble)
    return output((preamble or "") .. ([[
      local vg, before, new = require "vgpu", {}, {}
      assert(vg.has("has"))
      for module in pairs(package.loaded) do before[module] = true end
      assert(vg.has(%q))
      for module in pairs(package.loaded) do
        new[#new + 1] = not before[module] and module:match("%%.ops%%.(.*)") or nil
      end
      table.sort(new)
      io.write(table.concat(new, " "))]]):format(name))
  end

  it("loads only what defines it", function()
    assert.equal("arrange.matrices", modules_loaded_by("rot90"))
    assert.equal("arrange.shape system.spellings", modules_loaded_by("cat"))
  end)

  it("works whichever module comes first", function()
    for _, listing in ipairs(require "vgpu.names.directory") do
      assert.equal("true", output(("io.write(tostring(require 'vgpu'.has(%q)))"):format(listing[2]:match("%S+"))))
    end
  end)
end)

describe("the files that `make reference` writes", function()
  it("are up to date", function()
    local root = support.scratch()
    support.succeeds(support.run { "mkdir", "-p", root .. "/docs", root .. "/lua/vgpu/meta" })
    support.succeeds(support.run { "luajit", "tools/reference.lua", root })
    for _, path in ipairs { "docs/reference.md", "lua/vgpu/meta/vgpu.lua" } do
      assert(support.read_file(path) == support.read_file(root .. "/" .. path), path .. " is stale: run make reference")
    end
  end)

  it("say what vg.help says", function()
    local page, definitions = support.read_file("docs/reference.md"), support.read_file("lua/vgpu/meta/vgpu.lua")
    local usage, summary = vg.help("clip"):match("^(.-)\n  (.-)\n")
    assert.matches(("| `%s` | %s | `clamp` |"):format(usage, summary), page, 1, true)
    assert.matches(
      "@field clamp fun(x: any, min?: any, max?: any): (vgpu.Result, ...) # " .. summary,
      definitions,
      1,
      true
    )
  end)
end)
