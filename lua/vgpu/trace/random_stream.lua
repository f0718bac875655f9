-- The state of the global random stream: a Ref of two uint64, the seed and the number of draws so far.
-- The engine seeds it, and sees to it through forks and failed calls: see engine/array/stream.h.

local engine = require "vgpu.core.engine"

local stream = {}

---Makes `stream.state`, once. No trace may be open, or the Ref would belong to that trace.
function stream.start()
  stream.state = stream.state or engine.make(engine.C.vg_random_stream)
end

return stream
