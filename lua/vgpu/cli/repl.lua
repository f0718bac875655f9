-- The prompt: reads an input, which may take several lines, runs it and shows its values.

local Scope = require "vgpu.cli.scope"
local complete = require "vgpu.cli.complete"
local editor = require "vgpu.cli.editor"
local errors = require "vgpu.cli.errors"
local help = require "vgpu.cli.help"
local pretty = require "vgpu.cli.pretty"
local screen = require "vgpu.core.screen"
local system = require "vgpu.cli.system"
local vg = require "vgpu"
local pairs = require "vgpu.core.pairs"

local PROMPT, CONTINUATION = "vgpu> ", "  ... "

local function pack(...) return { n = select("#", ...), ... } end

---@param values {n: integer}
local function echo(values)
  if values.n == 0 then return end
  local shown = {}
  for i = 1, values.n do shown[i] = help.on_part_of_vg(values[i]) or pretty.show(values[i]) end
  local line = table.concat(shown, "\t")
  io.stdout:write(line:find("\n") and table.concat(shown, "\n") or line, "\n")
  if type(values[1]) ~= "nil" then rawset(_G, "_", values[1]) end
end

-- Computes the deferred tensors in a value.
---@param value any
---@param depth integer how many levels of tables to look into
local function settle(value, depth)
  if vg.is_tensor(value) then
    pcall(vg.eval, value) -- a variable may hold a freed tensor that the code never touches
  elseif type(value) == "table" and depth > 0 then
    for _, item in pairs(value) do settle(item, depth - 1) end
  end
end

---@param seconds number
local function show_duration(seconds)
  if seconds >= 1 then return ("%.2f s"):format(seconds) end
  return seconds >= 1e-3 and ("%.2f ms"):format(seconds * 1e3) or ("%.1f us"):format(seconds * 1e6)
end

-- The code's variables are settled before the clock starts, and again before it stops.
---@param scope vgpu.cli.Scope
---@param code string
---@param chunk function
local function run_timed(scope, code, chunk)
  local names = Scope.names_in(code)
  local function settle_variables()
    for _, name in ipairs(names) do
      if name ~= "vg" then settle(scope:get(name), 1) end
    end
  end
  settle_variables()
  local start = screen.now()
  local values = pack(chunk())
  settle(values, 3)
  settle_variables()
  local seconds = screen.now() - start
  echo(values)
  io.stdout:write("time: ", show_duration(seconds), "\n")
end

-- What `?name`, `name?`, `help` or `help(name)` asks about.
---@param scope vgpu.cli.Scope
---@param input string
---@return string?
local function help_topic(scope, input)
  local topic = input:match("^%s*%?%s*(.-)%s*$") or input:match("^%s*([%w_.:]+)%?%s*$")
  if topic or scope:get("help") then return topic end
  return input:find("^%s*help%s*$") and "" or input:match("^%s*help%s*%(%s*[\"']?([%w_.:]*)[\"']?%s*%)%s*$")
end

-- The function that carries out an input. The results are those of Scope.compile.
---@param scope vgpu.cli.Scope
---@param input string
---@return function? action, string? problem, boolean? incomplete
local function prepare(scope, input)
  local topic = help_topic(scope, input)
  if topic then return function() io.stdout:write(help.on_topic(topic, scope), "\n") end end
  local word = input:match("^%s*(%a+)%s*$") or input:match("^%s*(%a+)%(%)%s*$")
  if (word == "exit" or word == "quit") and not scope:get(word) then return function() os.exit(0, true) end end
  local command, code = input:match("^%s*%%(%a*)(.*)")
  if command and (command ~= "time" or not code:find("%S")) then return nil, "the one % command is: %time code" end
  local chunk, problem, incomplete = scope:compile(code or input:gsub("^%s*=", ""))
  if not chunk then return nil, problem, incomplete end
  if command then return function() run_timed(scope, code, chunk) end end
  return function() echo(pack(chunk())) end
end

-- `require` marks a module while it loads, and refuses it for good if that is cut short. vgpu loads its ops on demand.
local function forget_half_loaded_modules()
  local PROBE, mark = "vgpu.cli.probe", nil
  package.preload[PROBE] = function() mark = package.loaded[PROBE] end
  require(PROBE)
  package.preload[PROBE], package.loaded[PROBE] = nil, nil
  for name, module in pairs(package.loaded) do
    if rawequal(module, mark) then package.loaded[name] = nil end
  end
end

---@param action function
local function run_interruptibly(action)
  local function guarded()
    system.on_interrupt("raise")
    action()
  end
  -- The interrupt may land just after the action ends, and outside its protection.
  local succeeded = false
  pcall(function()
    succeeded = errors.attempt("", guarded)
    system.on_interrupt("wake")
  end)
  system.on_interrupt("wake")
  forget_half_loaded_modules()
  return succeeded
end

---@param scope vgpu.cli.Scope
---@param read vgpu.cli.Reader
---@param run fun(action: function): boolean
---@return boolean succeeded whether every input did
local function loop(scope, read, run)
  local succeeded, pending, pending_problem = true, nil, nil
  while true do
    local line, interrupted = read(pending and CONTINUATION or PROMPT)
    if not line and not interrupted then break end
    local input = line and (pending and pending .. "\n" .. line or line)
    pending = nil
    if input then
      local action, problem, incomplete = prepare(scope, input)
      if incomplete then
        pending, pending_problem = input, problem
      else
        if problem then errors.report(problem) end
        if not (action and run(action)) then
          local hint = problem and help.hint(input) or help.hint_on_methods(input, scope)
          if hint then errors.report("  hint: " .. hint) end
          succeeded = false
        end
      end
    end
  end
  if pending then errors.report(tostring(pending_problem)) end
  return succeeded and not pending
end

---@param scope vgpu.cli.Scope
local function converse(scope)
  jit.off() -- compiled loops never notice Ctrl-C
  jit.flush()
  system.on_interrupt("wake")
  local read = screen.is_terminal(1) and editor.with_libedit(function(line) return complete(scope, line) end)
  io.stdout:write(("vgpu %s. Type ? for help, Ctrl-D to leave.\n"):format(vg.version))
  if not read and screen.is_terminal(1) then io.stdout:write("For line editing and history, install libedit2.\n") end
  loop(scope, function(prompt)
    io.stdout:flush()
    local line, interrupted = (read or editor.plain)(prompt)
    if not line then io.stdout:write("\n") end
    return line, interrupted
  end, run_interruptibly)
  return true
end

--- Runs until the input ends. Piped input has no prompts, and fails if any of it did.
---@return boolean succeeded
return function()
  if screen.is_terminal(0) then return converse(Scope.new()) end
  local function run(action) return errors.attempt("", action) end
  return loop(Scope.new(), function() return editor.plain("") end, run)
end
