-- An OpenResty handler. POST it numbers, and it answers with the line through them and a bootstrap error for its slope.
-- nginx.conf, beside this file, says how to run it.

local vg = require "vgpu"

local MOST_NUMBERS, RESAMPLES = 1000, 200

-- Least squares along the last axis.
local function fit_line(x, y)
  local dx = x - x:mean()
  local slope = (y * dx):sum(-1) / dx:dot(dx)
  return slope, y:mean(-1) - slope * x:mean()
end

local function describe(numbers)
  local y, x = vg.array(numbers), vg.arange(1, #numbers + 1)
  local slope, intercept = fit_line(x, y)
  local line = intercept + slope * x
  local shuffled = vg.random.randint({ RESAMPLES, #y }, { low = 1, high = #y + 1 })
  local slopes = fit_line(x, line + (y - line)[shuffled])
  return slope:item(), intercept:item(), slopes:std():item()
end

local function read_numbers(text)
  local numbers = {}
  for word in text:gmatch("[^%s,]+") do
    local number = tonumber(word)
    if not (number and math.abs(number) < 1e100) or #numbers == MOST_NUMBERS then return nil end
    numbers[#numbers + 1] = number
  end
  return #numbers >= 3 and numbers
end

return function()
  ngx.req.read_body()
  local numbers = read_numbers(ngx.req.get_body_data() or "")
  if not numbers then
    ngx.status = ngx.HTTP_BAD_REQUEST
    return ngx.say(("POST from 3 to %d numbers"):format(MOST_NUMBERS))
  end
  ngx.header.content_type = "application/json"
  -- A request is a coroutine, and the scope is its own: it frees this request's tensors and no other's.
  ngx.say(('{"slope": %.9g, "intercept": %.9g, "slope_error": %.9g}'):format(vg.scope(describe, numbers)))
end
