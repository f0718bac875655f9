-- The state of the global random stream: a Ref of two uint64, the seed and the number of draws so far.
-- It is pinned, so that its contents outlive a compiled call that fails.

local ffi = require "ffi"
local engine = require "vgpu.core.engine"

local C = engine.C

local stream = {}

---@return string bytes eight that differ from one process to the next
local function entropy()
  local source = io.open("/dev/urandom", "rb")
  local bytes = source and source:setvbuf("no") and source:read(8)
  if source then source:close() end
  return bytes or ffi.string(ffi.new("double[1]", os.time() + os.clock()), 8)
end

---@param words any
---@return vgpu.Tensor
local function as_state(words)
  return engine.make(C.vg_from_host, words, C.VG_UINT64, 1, ffi.new("int64_t[1]", 2), "cpu")
end

local contents = ffi.new("void *[1]")

---Makes `stream.state`, once. No trace may be open, or the Ref would belong to that trace.
function stream.start()
  if stream.state then return end
  stream.state = engine.make(C.vg_ref, as_state(entropy() .. ("\0"):rep(8)), true)
  engine.call(C.vg_ref_data, contents, stream.state)
end

---Makes the stream usable after a failed call, which marks every Ref that it writes. No trace may be open.
function stream.mend()
  engine.call(C.vg_ref_write, stream.state, 0, nil, as_state(contents[0]), C.VG_UPDATE_SET)
end

return stream
