-- Runs a command on a real pseudo-terminal, types at it, and waits for what it shows.

local ffi = require "ffi"
local support = require "spec.support"

ffi.cdef [[
typedef struct { int file; short events, returned; } terminal_poll;
typedef struct { unsigned input, output, control, local; char rest[64]; } terminal_modes;
int terminal_get_modes(int file, terminal_modes *modes) asm("tcgetattr");
int posix_openpt(int flags);
int unlockpt(int file);
const char *ptsname(int file);
int terminal_wait(terminal_poll *files, unsigned long count, int milliseconds) asm("poll");
long terminal_read(int file, void *into, size_t count) asm("read");
long terminal_write(int file, const void *bytes, size_t count) asm("write");
int terminal_close(int file) asm("close");
]]

local C = ffi.C
local O_RDWR, O_NOCTTY, O_CLOEXEC, POLLIN, ICANON, PATIENCE = 2, 0x100, 0x80000, 1, 2, 20

local Terminal = {}
Terminal.__index = Terminal

--- Starts a line for the shell in a session of its own, with the terminal as its controlling one.
function Terminal.open(command)
  local master = C.posix_openpt(O_RDWR + O_NOCTTY + O_CLOEXEC)
  assert(master >= 0 and C.unlockpt(master) == 0, "cannot open a pseudo-terminal")
  local inner = ("exec <>%s >&0 2>&0; stty cols 200 rows 50; exec %s"):format(ffi.string(C.ptsname(master)), command)
  local process = assert(io.popen(("setsid -w sh -c %s 2>&1; echo $?"):format(support.quote(inner))))
  return setmetatable({ master = master, process = process, unread = "" }, Terminal)
end

function Terminal:type(keys) assert(C.terminal_write(self.master, keys, #keys) == #keys) end

--- Waits for the text to appear, and returns what came between it and the last text that was waited for.
function Terminal:expect(text)
  local deadline, buffer = os.time() + PATIENCE, ffi.new("char[4096]")
  while not self.unread:find(text, 1, true) do
    assert(os.time() < deadline, ("the terminal never showed %q, only %q"):format(text, self.unread))
    if C.terminal_wait(ffi.new("terminal_poll", self.master, POLLIN), 1, 100) > 0 then
      local count = C.terminal_read(self.master, buffer, ffi.sizeof(buffer))
      assert(count > 0, ("the command ended without showing %q, only %q"):format(text, self.unread))
      self.unread = self.unread .. ffi.string(buffer, count):gsub("\r", "")
    end
  end
  local first, last = self.unread:find(text, 1, true)
  local before = self.unread:sub(1, first - 1)
  self.unread = self.unread:sub(last + 1)
  return before
end

function Terminal.pause(milliseconds) C.terminal_wait(nil, 0, milliseconds) end

--- Waits until a line editor has taken over from the terminal's own editing, which it does after its prompt.
function Terminal:await_editor()
  local deadline, modes = os.time() + PATIENCE, ffi.new("terminal_modes")
  while C.terminal_get_modes(self.master, modes) == 0 and bit.band(modes["local"], ICANON) ~= 0 do
    assert(os.time() < deadline, "no line editor took over")
    Terminal.pause(1)
  end
end

--- Waits for the command to end, and returns its status.
function Terminal:status()
  local hung_up = ffi.new("terminal_poll", self.master, 0)
  assert(C.terminal_wait(hung_up, 1, PATIENCE * 1000) > 0, "the command did not end")
  return tonumber(self.process:read("*a"):match("(%d+)%s*$"))
end

--- Hangs up, which ends the command if it still runs.
function Terminal:close()
  C.terminal_close(self.master)
  self.process:close()
end

return Terminal
