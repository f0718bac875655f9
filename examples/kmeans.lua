-- Clusters points with k-means on the CPU and on OpenGL, from one piece of code, and compares the answers.
-- usage: vgpu examples/kmeans.lua [FILE]     FILE is a CSV table, gzipped or not, with one point to a row
--
-- A last column of small whole numbers is taken as the true classes: it sets k and scores the clusters.

local ffi = require "ffi"
local vg = require "vgpu"

local DEFAULT_CLUSTERS, MAX_CLASSES, MAX_STEPS = 10, 64, 20

ffi.cdef "int clock_gettime(int clock, long *seconds_and_nanoseconds);"

local function now()
  local time = ffi.new("long[2]")
  ffi.C.clock_gettime(1, time) -- CLOCK_MONOTONIC
  return tonumber(time[0]) + tonumber(time[1]) * 1e-9
end

local function say(format, ...) print(format:format(...)) end

-- Overlapping blobs, and the blob that each point came from.
local function make_points(count, width, blobs)
  local function noise(rows)
    local values = {}
    for i = 1, rows * width do values[i] = math.random() + math.random() + math.random() - 1.5 end
    return vg.array(values, "float32"):reshape(rows, width)
  end
  local classes = vg.arange(count) % blobs + 1
  return noise(blobs)[classes] + noise(count), classes
end

local function load_points(path)
  local columns = vg.loadtxt(path, { dtype = "float32" })
  assert(vg.all(columns:isfinite()), path .. " has empty or infinite cells")
  local last = columns[{ {}, -1 }]
  local labelled = columns.shape[2] > 1 and vg.all(last:eq(last:floor():clip(0, MAX_CLASSES - 1)))
  if not labelled then return columns end
  return columns[{ {}, { 1, -2 } }], last + 1
end

-- Greedy k-means++: draw a few points in proportion to their squared distance from the centres so far, and keep the
-- one that shortens those distances most.
local function choose_centres(points, k)
  local function distances(centre) return (points - centre):square():sum(2) end
  local centres = { points[math.random(#points)] }
  local gaps = distances(centres[1])
  for i = 2, k do
    local running, least = gaps:cumsum(), math.huge
    for _ = 1, 4 do
      local candidate = points[running:ge(math.random() * running[-1]):argmax():item()]
      local total = gaps:minimum(distances(candidate)):sum():item()
      if total < least then centres[i], least = candidate, total end
    end
    gaps = gaps:minimum(distances(centres[i]))
  end
  return vg.stack(centres)
end

-- |p - c|^2 = |p|^2 - 2 p.c + |c|^2, and |p|^2 is the same for every centre.
local function nearest(points, centres)
  return (centres:square():sum(2) - 2 * points:matmul(centres.T)):argmin(2)
end

-- Lloyd's algorithm. It runs where its arguments live; only the answer to "did any point move?" comes back.
local function kmeans(points, centres, max_steps)
  local clusters = nearest(points, centres)
  for step = 1, max_steps do
    local members = vg.one_hot(clusters, #centres):astype(points.dtype).T
    local counts = members:sum { axis = 2, keepdims = true }
    centres = vg.where(counts:gt(0), members:matmul(points) / counts, centres)
    local before = clusters
    clusters = nearest(points, centres)
    if vg.all(clusters:eq(before)) then return clusters, centres, step end
  end
  return clusters, centres, max_steps
end

local function run_on(device, points, start)
  points, start = vg.eval(points:to(device), start:to(device))
  local function timed(max_steps)
    local started = now()
    local clusters, centres, steps = kmeans(points, start, max_steps)
    vg.eval(clusters, centres)
    return (now() - started) * 1000, clusters, centres, steps
  end
  local warm_up = timed(1) -- builds the kernels
  local elapsed, clusters, centres, steps = timed(MAX_STEPS)
  local spread = (points - centres[clusters]):square():sum(2):mean():item()
  say("%-4s warm-up %7.1f ms, then %2d steps in %8.1f ms; mean squared distance %.6g",
    device, warm_up, steps, elapsed, spread)
  return { clusters = clusters:to("cpu"), centres = centres:to("cpu"), spread = spread }
end

-- The share of points that are of the commonest class in their cluster.
local function purity(clusters, classes, k)
  return vg.one_hot(clusters, k).T:matmul(vg.one_hot(classes, k)):max(2):sum():item() / #clusters
end

-- Draws the middle of 28x28 pictures, five abreast. A character is twice as tall as it is wide.
local function draw(pictures)
  local SHADES = " .:+*#@"
  local cells = pictures:reshape(-1, 28, 28)[{ {}, { 5, 24 }, { 5, 24 } }]:reshape(-1, 10, 2, 20):mean(3)
  local levels = (cells / cells:max() * #SHADES):ceil():clip(1, #SHADES):tolist()
  for first = 1, #levels, 5 do
    print()
    for row = 1, 10 do
      for picture = first, math.min(first + 4, #levels) do
        for _, level in ipairs(levels[picture][row]) do io.write(SHADES:sub(level, level)) end
      end
      print()
    end
  end
end

-- Rounding differs between devices, so a point on the border of two clusters may fall either way.
local function compare(cpu, gl)
  local count, same = #cpu.clusters, cpu.clusters:eq(gl.clusters):count_nonzero():item()
  local agree = same >= 0.99 * count and math.abs(gl.spread - cpu.spread) <= 1e-4 * cpu.spread
  say("\nThe CPU and GL %s: %d of %d points are in the same cluster.", agree and "agree" or "DISAGREE", same, count)
  return agree
end

math.randomseed(1)
vg.config { device = "cpu", dtype = "float32" }

local points, classes
if arg[1] then points, classes = load_points(arg[1]) else points, classes = make_points(10000, 32, DEFAULT_CLUSTERS) end
local k = classes and classes:max():item() or DEFAULT_CLUSTERS
say("k-means: %d points of %d numbers (%s), %d clusters", #points, points.shape[2], arg[1] or "generated", k)
for _, device in ipairs(vg.devices()) do
  local software = device.name ~= "cpu" and not device.hardware
  say("  %-4s %s%s", device.name, device.description, software and " [software rendering, on the CPU]" or "")
end
print()

local mean = points:mean(1)
points = points - mean -- `nearest` loses digits far from the origin
local start = choose_centres(points, k)
local cpu, agree = run_on("cpu", points, start), true

local has_gl, why_not = pcall(vg.zeros, { 1 }, { device = "gl" })
if has_gl then
  agree = compare(cpu, run_on("gl", points, start))
else
  say("\nOpenGL is not available, so only the CPU ran: %s", why_not)
end

if classes then say("%.1f%% of the points are of their cluster's class.", 100 * purity(cpu.clusters, classes, k)) end
if points.shape[2] == 28 * 28 then draw(cpu.centres + mean) end
say("\n%s", vg.report())
os.exit(agree and 0 or 1)
