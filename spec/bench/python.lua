-- The long-lived Python process that runs the peers (serve.py). It starts on first use, and sleeps between requests.

local support = require "spec.support"

local python = { interpreter = os.getenv("PYTHON") or "python3" }

local requests, replies

local function start()
  local fifo = support.scratch() .. "/replies"
  support.succeeds(support.run { "mkfifo", fifo })
  local command = ("exec %s -B spec/bench/serve.py >%s"):format(support.quote(python.interpreter), support.quote(fifo))
  requests = assert(io.popen(command, "w"))
  replies = assert(io.open(fifo))
  return replies:read("*l") == "ready"
end

function python.stop()
  if not requests then return end
  requests:close()
  replies:close()
  requests, replies = nil, nil
end

--- Returns the reply, or nil and the reason if the peer is not installed. Any other failure raises.
function python.ask(...)
  local reply
  if requests or start() then
    requests:write(table.concat({ ... }, "\t"), "\n")
    requests:flush()
    reply = replies:read("*l")
  end
  if not reply then
    python.stop()
    error(python.interpreter .. " stopped; PYTHON must name a Python that has NumPy", 0)
  end
  local status, text = reply:match("^(%a+) (.*)")
  if status == "ok" then return text end
  if status == "absent" then return nil, text end
  error(text, 0)
end

return python
