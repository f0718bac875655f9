-- The few calls to the C library that the command needs. They are declared under names of our own, because the first
-- declaration of a name wins, and scripts make theirs in the same state.

local ffi = require "ffi"

ffi.cdef [[
typedef struct { size_t count; char **paths; char rest[128]; } vgpu_glob_result;
typedef struct { int file; short events, returned; } vgpu_poll_request;
int vgpu_poll(vgpu_poll_request *files, unsigned long count, int milliseconds) asm("poll");
void *vgpu_signal(int signal, void *handler) asm("signal");
int vgpu_siginterrupt(int signal, int interrupts) asm("siginterrupt");
int vgpu_getpid(void) asm("getpid");
int vgpu_prctl(int option, unsigned long value) asm("prctl");
int vgpu_mkdir(const char *path, unsigned mode) asm("mkdir");
unsigned vgpu_umask(unsigned mask) asm("umask");
int vgpu_glob(const char *pattern, int flags, void *on_error, vgpu_glob_result *result) asm("glob");
void vgpu_globfree(vgpu_glob_result *result) asm("globfree");
]]

local C = ffi.C
local SIGINT, SIGTERM, PR_SET_PDEATHSIG, GLOB_MARK, POLLIN = 2, 15, 1, 2, 1

local system = { EINTR = 4 }

---@return boolean waiting whether standard input can be read at once
function system.has_input() return C.vgpu_poll(ffi.new("vgpu_poll_request", 0, POLLIN), 1, 0) > 0 end

--- For a process started by a launcher: whoever kills the launcher means to kill this.
function system.end_with_parent() C.vgpu_prctl(PR_SET_PDEATHSIG, SIGTERM) end

local luajit_handler

--- Chooses what Ctrl-C does: end the process, raise a Lua error (once), or only cut short a read.
---@param action "exit"|"raise"|"wake"
function system.on_interrupt(action)
  -- A handler must be C code. The luajit program's own raises an error; getpid does nothing.
  luajit_handler = luajit_handler or C.vgpu_signal(SIGINT, nil)
  -- The engine's goes before it, to stop compiled loops.
  local handler = action == "raise" and require("vgpu.core.engine").C.vg_interrupt_handler(luajit_handler)
  C.vgpu_signal(SIGINT, handler or action == "wake" and ffi.cast("void *", C.vgpu_getpid) or nil)
  C.vgpu_siginterrupt(SIGINT, 1)
end

--- Opens a file that only this user can read, making its folders as needed.
---@param path string
---@param mode "a"|"w"
---@return file*?
function system.open_private(path, mode)
  local mask = C.vgpu_umask(tonumber("077", 8))
  local folder = ""
  for part in path:gmatch("[^/]*/") do
    folder = folder .. part
    C.vgpu_mkdir(folder, tonumber("700", 8))
  end
  local file = io.open(path, mode)
  C.vgpu_umask(mask)
  return file
end

--- The paths that start with `prefix`. Those of folders end in a slash.
---@param prefix string
---@return string[]
function system.paths_starting_with(prefix)
  local paths, result = {}, ffi.new("vgpu_glob_result") --[[@as any]]
  if C.vgpu_glob(prefix:gsub("[*?[\\]", "\\%0") .. "*", GLOB_MARK, nil, result) ~= 0 then return paths end
  for i = 1, tonumber(result.count) do paths[i] = ffi.string(result.paths[i - 1]) end
  C.vgpu_globfree(result)
  return paths
end

return system
