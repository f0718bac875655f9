-- The vgpu command: reads its arguments, and runs code, a subcommand or the prompt. It uses only the public interface.

local errors = require "vgpu.cli.errors"
local system = require "vgpu.cli.system"
local pairs = require "vgpu.core.pairs"

local cli = {}

local SUCCESS, FAILURE, MISUSE = 0, 1, 2
local USAGE = [[
usage: vgpu [options]                     open the prompt, with vg loaded
       vgpu [options] script.lua [args]   run a script; - is standard input
       vgpu info                          show the version, the devices and the cache
       vgpu check                         test and time each device, and print a report
       vgpu ops [name]                    list the ops, or describe one
       vgpu cache [clear]                 show or empty the disk cache of kernels

options:
  -e code          run the code; may be repeated
  -i               open the prompt afterwards
  --device name    where new tensors live: auto, cpu, gl, gl:2, ...
  -h, --help       show this help
  -v, --version    show the version

environment: VGPU_DEVICE, VGPU_THREADS, VGPU_CACHE_DIR, VGPU_CACHE_SIZE, VGPU_CC, VGPU_COMPILE, VGPU_LOG,
  VGPU_HISTORY]]

local FLAGS = { ["-h"] = "help", ["--help"] = "help", ["-v"] = "version", ["--version"] = "version", ["-i"] = "prompt" }
-- Whether each subcommand accepts a word after it.
local COMMANDS = {
  info = function() return false end,
  check = function() return false end,
  ops = function() return true end,
  cache = function(word) return word == "clear" end,
}

---@class vgpu.cli.Request
---@field snippets string[]
---@field device string?
---@field help boolean?
---@field version boolean?
---@field prompt boolean?
---@field command string?
---@field operand string?
---@field script_at integer? the script's place among the arguments; those after it are its own

-- Returns how many arguments the option took, or nil and what is wrong.
---@param request vgpu.cli.Request
---@param option string
---@param value string?
---@return integer? taken, string? problem
local function take_option(request, option, value)
  if FLAGS[option] then
    request[FLAGS[option]] = true
    return 1
  elseif option:find("^%-%-device=") then
    request.device = option:match("=(.*)")
    return 1
  elseif option ~= "-e" and option ~= "--device" then
    return nil, ("unknown option '%s'"):format(option)
  elseif not value then
    return nil, option .. " needs a value"
  end
  if option == "-e" then table.insert(request.snippets, value) else request.device = value end
  return 2
end

---@param args string[]
---@return vgpu.cli.Request? request, string? problem
local function parse(args)
  local request, i = { snippets = {} }, 1
  while args[i] and not request.script_at do
    local word, taken, problem = args[i], 1, nil ---@type string, integer?, string?
    if word == "--" and not request.command then
      request.script_at = args[i + 1] and i + 1
    elseif word:find("^%-.") then
      taken, problem = take_option(request, word, args[i + 1])
    elseif request.command then
      if request.operand or not COMMANDS[request.command](word) then
        problem = ("'%s' does not take '%s'"):format(request.command, word)
      end
      request.operand = word
    elseif COMMANDS[word] then
      request.command = word
    else
      request.script_at = i
    end
    if problem then return nil, problem end
    i = i + taken
  end
  return request
end

---@param chunk function?
---@param problem string?
local function loaded(chunk, problem) return chunk or error(problem, 0) end

-- As with luajit, `arg` has the script at 0, and what came before it below that.
---@param args string[]
---@param at integer
local function run_script(args, at)
  local shifted = {}
  for i, word in pairs(args) do shifted[i - at] = word end
  rawset(_G, "arg", shifted)
  loaded(loadfile(args[at] ~= "-" and args[at] or nil))(unpack(args, at + 1))
end

---@param request vgpu.cli.Request
local function start(request)
  local vg = require "vgpu"
  rawset(_G, "vg", vg)
  rawset(_G, "arg", { [0] = "vgpu" })
  if request.device then vg.config { device = request.device } end
  if request.version then print("vgpu " .. vg.version) end
end

---@param request vgpu.cli.Request
---@param args string[]
local function carry_out(request, args)
  for _, code in ipairs(request.snippets) do loaded(loadstring(code, "=(command line)"))() end
  if request.command then require("vgpu.cli.commands")[request.command](request.operand) end
  if request.script_at then run_script(args, request.script_at) end
end

---@param args string[]
---@return integer status for the process to exit with
function cli.main(args)
  local request, problem = parse(args)
  if not request then
    errors.report(("vgpu: %s\nTry 'vgpu --help'."):format(problem))
    return MISUSE
  elseif request.help then
    print(USAGE)
    return SUCCESS
  end
  system.on_interrupt("exit") -- luajit's own handler is not noticed by compiled loops
  if not errors.attempt("vgpu: ", start, request) then return FAILURE end
  if request.version then return SUCCESS end
  local succeeded = errors.attempt("vgpu: ", carry_out, request, args)
  if request.prompt or not (request.command or request.script_at or #request.snippets > 0) then
    succeeded = require("vgpu.cli.repl")() and succeeded
  end
  if not io.stdout:flush() then
    errors.report("vgpu: cannot write to standard output")
    return FAILURE
  end
  return succeeded and SUCCESS or FAILURE
end

return cli
