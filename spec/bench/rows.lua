-- Lists what the benchmark measures. Each topic in rows/ returns a list of sections, with its functions in `works`.
-- A section is a list of rows, with a `title` and `defaults`. A row has:
--
--   name       what the table shows, and what a filter matches
--   headline   what the README calls it, if it is to be shown there
--   work       the function in the topic's `works` and in each peer's file, or the scripts in startup/
--   inputs     the shapes of the arguments, which are uniform on [low, 2), or a function that makes the arguments
--   low        -2 unless given
--   dtype      of those arguments; float32 unless given
--   mode       how vgpu runs it: "plain" Lua, under "jit", the same but "scoped", on "gl", on GL with a "round_trip"
--              from the host, on a hardware "gpu", or at the "startup" of a new process, which may have to be "cold".
--              A "stateful" work is called once, and returns the function to time, which keeps what it changes
--   peers      whom it runs against; the ratio is the fastest one's time over vgpu's
--   target     the least ratio that is wanted; 0.8 unless given, and none if false
--   streams    "read", "copy" or "add": the row is also timed against that loop over as many bytes of memory
--   share      the least share of that loop's speed that is wanted; 0.85 unless given
--   footprint  a function of the inputs, which measures a model's memory: see report.lua
--   tenth      in place of peers, the inputs at a tenth of the size
--   counts     {n, "things"}, to show how many are done in a second
--   tolerance  how far results may differ, as a share of the largest; 1e-5 unless given
--
-- A row's topic decides whether it counts among the single ops or the whole programs: see KIND_OF_TOPIC in report.lua.

local TOPICS = { "expressions", "grid", "library", "programs", "loops", "kernels", "models", "growth", "devices" }
local LEAST_RATIO = 0.8

local rows = {}
for _, topic in ipairs(TOPICS) do
  local contents = require("spec.bench.rows." .. topic)
  for _, section in ipairs(contents) do
    for _, row in ipairs(section) do
      rows[#rows + 1] = setmetatable(row, { __index = section.defaults })
      row.topic, row.title, row.compute = topic, section.title, contents.works[row.work]
      if row.target == nil then row.target = LEAST_RATIO end
    end
  end
end
return rows
