-- Reads lines from the terminal: with editing, history and completion where libedit is installed, plainly elsewhere.

local ffi = require "ffi"
local pretty = require "vgpu.cli.pretty"
local system = require "vgpu.cli.system"
local pairs = require "vgpu.core.pairs"

ffi.cdef [[
typedef struct { const char *start, *cursor, *end; } vgpu_line_info;
typedef struct { int number; const char *text; } vgpu_history_event;
void *vgpu_el_init(const char *program, void *input, void *output, void *errors) asm("el_init");
int vgpu_el_set(void *editor, int setting, ...) asm("el_set");
int vgpu_el_source(void *editor, const char *path) asm("el_source");
const char *vgpu_el_gets(void *editor, int *count) asm("el_gets");
const vgpu_line_info *vgpu_el_line(void *editor) asm("el_line");
int vgpu_el_insertstr(void *editor, const char *text) asm("el_insertstr");
void *vgpu_history_init(void) asm("history_init");
int vgpu_history(void *history, vgpu_history_event *event, int action, ...) asm("history");
]]

-- From histedit.h.
local EL_PROMPT, EL_EDITOR, EL_SIGNAL, EL_BIND, EL_ADDFN, EL_HIST = 0, 2, 3, 4, 9, 10
local H_SETSIZE, H_ENTER, H_SETUNIQUE = 1, 10, 20
local CC_NORM, CC_REFRESH, CC_ERROR, CC_REDISPLAY = 0, 4, 6, 8

local MOST_LISTED = 200
-- Between these, a terminal marks the start and the end of pasted text.
local MARK_PASTES, STOP_MARKING = "\27[?2004h", "\27[?2004l"
local KEYS = {
  ["^I"] = "complete",
  ["\\e[200~"] = "paste-start",
  ["\\e[201~"] = "paste-end",
  ["^R"] = "em-inc-search-prev",
  ["^W"] = "ed-delete-prev-word",
  ["\\e[3~"] = "ed-delete-next-char",
  ["\\e[1~"] = "ed-move-to-beg",
  ["\\e[4~"] = "ed-move-to-end",
  ["\\e[1;5C"] = "em-next-word",
  ["\\e[1;5D"] = "ed-prev-word",
}

--- Returns a line; or nil at the end of the input; or nil and true after Ctrl-C.
---@alias vgpu.cli.Reader fun(prompt: string): string?, boolean?
---@alias vgpu.cli.Completer fun(line: string): string[], string

local editor = {}

---@param value integer
local function int(value) return ffi.new("int", value) end

local function load_libedit()
  for _, name in ipairs { "libedit.so.2", "libedit.so.0", "libedit.so" } do
    local found, library = pcall(ffi.load, name)
    if found then return library end
  end
end

---@param words string[]
local function common_start(words)
  local first, length = words[1], #words[1]
  for _, word in ipairs(words) do
    while word:sub(1, length) ~= first:sub(1, length) do length = length - 1 end
  end
  return first:sub(1, length)
end

-- What TAB inserts. Where there is nothing to insert, it lists the choices and returns "".
---@param complete vgpu.cli.Completer
---@param line string
---@return string?
local function on_tab(complete, line)
  if line:find("^%s*$") then return "  " end
  local ok, matches, typed = pcall(complete, line)
  if not ok or #matches == 0 then return nil end
  local addition = common_start(matches):sub(#typed + 1)
  if addition ~= "" then return addition end
  if #matches == 1 then return nil end
  local listed = { unpack(matches, 1, math.min(#matches, MOST_LISTED)) }
  if #matches > #listed then listed[#listed + 1] = ("... %d more"):format(#matches - #listed) end
  io.stdout:write("\n", pretty.fill(listed, "  ", ""), "\n")
  io.stdout:flush()
  return ""
end

---@param libedit any
---@param state ffi.cdata*
---@param complete vgpu.cli.Completer
---@param paste {open: boolean} a pasted tab is text, which completing would change
local function bind_keys(libedit, state, complete, paste)
  local function add_action(name, action)
    libedit.vgpu_el_set(state, EL_ADDFN, name, name, ffi.cast("unsigned char (*)(void *, int)", action))
  end
  libedit.vgpu_el_set(state, EL_EDITOR, "emacs")
  add_action("complete", function()
    local info = libedit.vgpu_el_line(state)
    local addition = paste.open and "\t" or on_tab(complete, ffi.string(info.start, info.cursor - info.start))
    if addition == "" then return CC_REDISPLAY end
    return addition and libedit.vgpu_el_insertstr(state, addition) == 0 and CC_REFRESH or CC_ERROR
  end)
  for name, open in pairs { ["paste-start"] = true, ["paste-end"] = false } do
    add_action(name, function()
      paste.open = open
      return CC_NORM
    end)
  end
  for key, action in pairs(KEYS) do libedit.vgpu_el_set(state, EL_BIND, key, action, nil) end
  libedit.vgpu_el_source(state, nil) -- the user's ~/.editrc
end

-- Typed lines are kept in a private text file. Each is appended as it is entered, so prompts can share
-- the file, and a crash loses nothing. A file that cannot be written only costs the history.
local history = { LENGTH = 1000 }

---@return string?
local function history_path()
  local chosen, state, home = os.getenv("VGPU_HISTORY"), os.getenv("XDG_STATE_HOME"), os.getenv("HOME")
  if chosen then return chosen ~= "" and chosen or nil end
  if state and state:find("^/") then return state .. "/vgpu/history" end
  return home and home .. "/.local/state/vgpu/history"
end

---@param mode "a"|"w"
---@param text string
local function write_history(mode, text)
  local path = history_path()
  local file = path and system.open_private(path, mode)
  if not file then return end
  file:write(text .. "\n")
  file:close()
end

--- The latest lines, oldest first. Trims the file once it has grown to twice their number.
---@return string[]
function history.load()
  local path, lines = history_path(), {}
  local file = path and io.open(path)
  if not file then return lines end
  for line in (file:read("*a") or ""):gmatch("[^\n]+") do lines[#lines + 1] = line end
  file:close()
  local latest = { unpack(lines, math.max(1, #lines - history.LENGTH + 1)) }
  if #lines > 2 * history.LENGTH then write_history("w", table.concat(latest, "\n")) end
  return latest
end

---@param line string
function history.append(line) write_history("a", line) end

-- Returns the function that remembers a line.
---@param libedit any
---@param state ffi.cdata*
local function attach_history(libedit, state)
  local lines, event = libedit.vgpu_history_init(), ffi.new("vgpu_history_event")
  libedit.vgpu_history(lines, event, H_SETSIZE, int(history.LENGTH))
  libedit.vgpu_history(lines, event, H_SETUNIQUE, int(1))
  libedit.vgpu_el_set(state, EL_HIST, libedit.vgpu_history, lines)
  for _, line in ipairs(history.load()) do libedit.vgpu_history(lines, event, H_ENTER, line) end
  return function(line)
    if line:find("%S") and libedit.vgpu_history(lines, event, H_ENTER, line) > 0 then history.append(line) end
  end
end

--- A reader that edits, or nil without libedit.
---@param complete vgpu.cli.Completer
---@return vgpu.cli.Reader?
function editor.with_libedit(complete)
  local libedit = load_libedit()
  if not libedit then return nil end
  -- In the C locale libedit drops all but ASCII.
  if (os.setlocale("", "ctype") or "C") == "C" then os.setlocale("C.UTF-8", "ctype") end
  local state = libedit.vgpu_el_init("vgpu", io.stdin, io.stdout, io.stderr)
  if state == nil then return nil end
  local current_prompt = ""
  libedit.vgpu_el_set(state, EL_PROMPT, ffi.cast("const char *(*)(void *)", function() return current_prompt end))
  libedit.vgpu_el_set(state, EL_SIGNAL, int(1))
  local paste, has_marks = { open = false }, (os.getenv("TERM") or "dumb") ~= "dumb"
  bind_keys(libedit, state, complete, paste)
  local remember, count = attach_history(libedit, state), ffi.new("int[1]")
  local function read(prompt)
    current_prompt = prompt
    paste.open = paste.open and system.has_input() -- Ctrl-C throws away the rest of a paste, and its closing mark
    if has_marks then io.stdout:write(MARK_PASTES) end
    local typed = libedit.vgpu_el_gets(state, count)
    local interrupted = count[0] < 0 and ffi.errno() == system.EINTR
    if has_marks then io.stdout:write(STOP_MARKING) end
    io.stdout:flush()
    if typed == nil then return nil, interrupted end
    local line = ffi.string(typed):gsub("\n$", "")
    remember(line)
    return line
  end
  jit.off(read) -- compiled code cannot be called back
  return read
end

---@type vgpu.cli.Reader
function editor.plain(prompt)
  io.stdout:write(prompt)
  io.stdout:flush()
  local line, _, code = io.stdin:read("*l")
  return line, code == system.EINTR
end

return editor
