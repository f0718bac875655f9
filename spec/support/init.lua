-- What the specs share: scratch folders, subprocesses, seeded random numbers, and assertions about errors and counters.

local ffi = require "ffi"

ffi.cdef [[
char *getcwd(char *buffer, size_t size);
char *mkdtemp(char *template);
int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
]]

local support = {}
local path_buffer = ffi.new("char[4096]")

--- The checkout, as an absolute path.
support.root = ffi.string(ffi.C.getcwd(path_buffer, ffi.sizeof(path_buffer)))

-- Children use the build that this process uses.
local library = package.searchpath("vgpu.libvgpu", package.cpath) or ""
local BUILD = library:match("^(/.*)/vgpu/") or support.root .. "/build"

-- How many times longer than usual a child may take.
local SLOWDOWN = tonumber(os.getenv("SPEC_SLOWDOWN") or 1)

--- Quotes a word for the shell.
function support.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

--- Sets a variable for this process and its children; nil unsets it.
function support.setenv(name, value)
  assert((value and ffi.C.setenv(name, value, 1) or ffi.C.unsetenv(name)) == 0, "cannot set " .. name)
end

function support.read_file(path)
  local file = assert(io.open(path, "rb"))
  local contents = file:read("*a")
  file:close()
  return contents
end

--- Returns the path.
function support.write_file(path, contents)
  local file = assert(io.open(path, "wb"))
  assert(file:write(contents))
  assert(file:close())
  return path
end

local function make_private_folder(parent)
  local template = parent .. "/vgpu-spec-XXXXXX"
  local path = ffi.new("char[?]", #template + 1, template)
  assert(ffi.C.mkdtemp(path) ~= nil, "cannot make a folder in " .. parent)
  return ffi.string(path)
end

local scratch_root

--- A new, empty, private folder, which lasts until the run ends.
function support.scratch()
  scratch_root = scratch_root or make_private_folder(os.getenv("TMPDIR") or "/tmp")
  return make_private_folder(scratch_root)
end

function support.remove_scratch()
  if not scratch_root then return end
  os.execute(("chmod -R u+rwX %s; rm -rf %s"):format(support.quote(scratch_root), support.quote(scratch_root)))
  scratch_root = nil
end

-- The arguments of env(1), which wants what it unsets first.
local function environment_words(overrides)
  local variables = {
    LUA_PATH = support.root .. "/lua/?.lua;" .. support.root .. "/lua/?/init.lua;;",
    LUA_CPATH = BUILD .. "/?.so;;",
  }
  for name, value in pairs(overrides or {}) do variables[name] = value end
  local words = {}
  for name, value in pairs(variables) do
    if value then
      table.insert(words, support.quote(name .. "=" .. value))
    else
      table.insert(words, 1, "-u " .. support.quote(name))
    end
  end
  return table.concat(words, " ")
end

--- Runs a command (a list of words, or a line for the shell) with this checkout's vgpu on the Lua path.
--- Options: `env` (false unsets a variable), `stdin` (text), `cwd`, and `timeout` (seconds, 60 by default).
--- Returns {status =, stdout =, stderr =}. The status is 124 after a time-out and 128 + n after signal n.
function support.run(command, options)
  options = options or {}
  local words = {}
  for i, word in ipairs(type(command) == "string" and { "sh", "-c", command } or command) do
    words[i] = support.quote(word)
  end
  local folder = support.scratch()
  support.write_file(folder .. "/stdin", options.stdin or "")
  local line = "cd %s && { (cd %s && timeout -k 5 %s env %s %s) <stdin >stdout 2>stderr; echo $? >status; }"
  os.execute(line:format(support.quote(folder), support.quote(options.cwd or support.root),
    (options.timeout or 60) * SLOWDOWN, environment_words(options.env), table.concat(words, " ")))
  return {
    status = tonumber(support.read_file(folder .. "/status")),
    stdout = support.read_file(folder .. "/stdout"),
    stderr = support.read_file(folder .. "/stderr"),
  }
end

--- Runs Lua source, which requires vgpu itself, in a new LuaJIT process. Options and result are those of `run`.
function support.run_lua(source, options)
  return support.run({ "luajit", support.write_file(support.scratch() .. "/script.lua", source) }, options)
end

--- Asserts that a result of `run` has status 0, and returns its standard output.
function support.succeeds(result)
  assert(result.status == 0, ("exit status %d\n%s%s"):format(result.status, result.stdout, result.stderr))
  return result.stdout
end

--- The values of VGPU_SIMD that this machine can run, by the kernel's account of it.
function support.simd_levels()
  local flags, levels = (support.read_file("/proc/cpuinfo"):match("\nflags[^\n]*") or "") .. " ", { "baseline" }
  for _, level in ipairs { { "avx2", "avx2 fma" }, { "avx512", "avx512f avx512dq avx512vl avx512bw" } } do
    for flag in level[2]:gmatch("%S+") do
      if not flags:find(" " .. flag .. " ", 1, true) then return levels end
    end
    levels[#levels + 1] = level[1]
  end
  return levels
end

--- A generator that shares no state with math.random:
--- uniform(low = 0, high = 1), integer(low, high) with both ends included, pick(list), and list(count, make).
function support.random(seed)
  local state, random = 0x9E3779B97F4A7C15ULL * (seed + 1), {}
  function random.uniform(low, high)
    state = state * 6364136223846793005ULL + 1442695040888963407ULL
    low, high = low or 0, high or 1
    return low + (high - low) * tonumber(bit.rshift(state, 11)) / 2 ^ 53
  end
  function random.integer(low, high) return low + math.floor(random.uniform() * (high - low + 1)) end
  function random.pick(list) return list[random.integer(1, #list)] end
  function random.list(count, make)
    local list = {}
    for i = 1, count do list[i] = (make or random.uniform)() end
    return list
  end
  return random
end

local function difference(after, before)
  local delta = {}
  for name, value in pairs(after) do
    if type(value) == "number" then delta[name] = value - (before[name] or 0) end
    if type(value) == "table" then delta[name] = difference(value, before[name] or {}) end
  end
  return delta
end
jit.off(difference) -- see lua/vgpu/core/pairs.lua

--- How much each figure of vg.stats() grows while `action` runs, followed by the action's first result.
function support.stats_delta(action)
  local vg = require "vgpu"
  local before = vg.stats()
  local result = action()
  return difference(vg.stats(), before), result
end

--- The tensor memory that is still reachable.
function support.live_bytes()
  collectgarbage()
  collectgarbage()
  return require("vgpu").stats().live_bytes
end

--- Asserts that `action` raises an error that holds each of the given words, as plain text. Returns the message.
function support.raises(action, ...)
  local ok, message = pcall(action)
  assert(not ok, "no error was raised")
  message = tostring(message)
  local text = message:gsub("^%S+:%d+: ", "") -- a word must not be found in the spec's own file name
  for _, word in ipairs { ... } do
    assert(text:find(word, 1, true), ("the error lacks %q: %s"):format(word, message))
  end
  return message
end

return support
