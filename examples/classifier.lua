-- Trains a small neural network with jit, grad and AdamW, and scores it on rows that it has not seen.
-- usage: vgpu examples/classifier.lua [FILE]     FILE is a CSV table, gzipped or not: features, then a label from 0
--
-- It runs where new tensors live, so VGPU_DEVICE=gl moves all of it to the GPU.

local vg = require "vgpu"

local HIDDEN, BATCH, EPOCHS, HELD_OUT = 128, 100, 8, 0.2
local RATE, DROPOUT = 0.02, 0.1
local MAX_CLASSES = 1000

local function say(format, ...)
  print(format:format(...))
  io.stdout:flush()
end

-- Three interleaved spirals, which no straight line separates.
local function make_rows(count)
  local classes, radius = vg.arange(count) % 3 + 1, vg.random.uniform({ count }, { low = 0.1, high = 1 })
  local angle = classes * (2 * vg.pi / 3) + 4 * radius + vg.random.normal({ count }, { scale = 0.25 })
  return vg.stack({ radius * angle:cos(), radius * angle:sin() }, 2), classes
end

local function load_rows(path)
  local columns = vg.loadtxt(path, { dtype = "float32" })
  local features, labels = columns[{ {}, { 1, -2 } }], columns[{ {}, -1 }]
  assert(#columns >= 5 and features.size > 0, path .. " needs five rows, of a feature and a label at least")
  assert(vg.all(columns:isfinite()), path .. " has empty or infinite cells")
  assert(vg.all(labels:eq(labels:floor():clip(0, MAX_CLASSES - 1))), "the last column must hold labels from 0 to 999")
  return features / features:abs():max():maximum(1e-30), labels + 1
end

local function make_layer(inputs, outputs)
  return { weights = vg.randn(inputs, outputs) * math.sqrt(2 / inputs), bias = vg.zeros(outputs) }
end

local function linear(layer, x) return x:matmul(layer.weights) + layer.bias end

local function predict(network, x, is_training)
  local hidden = linear(network[1], x):layer_norm():relu():dropout(DROPOUT, { training = is_training })
  return linear(network[2], hidden)
end

local function loss(network, x, classes) return vg.cross_entropy(predict(network, x, true), classes) end

vg.config { dtype = "float32" }
vg.random.seed(1)

local features, classes
if arg[1] then
  features, classes = load_rows(arg[1])
else
  features, classes = make_rows(2000)
end
local class_count = classes:max():item()

-- A file may be sorted by label, so the rows are shuffled before some are held out.
local rows = vg.random.permutation(#features, { dtype = "int32" })
local held_count = math.floor(#rows * HELD_OUT)
local held_out, training = rows[{ { 1, held_count } }], rows[{ { held_count + 1, -1 } }]

local batch_size = math.min(BATCH, #training)
local steps = math.floor(#training / batch_size)

local network = { make_layer(features.shape[2], HIDDEN), make_layer(HIDDEN, class_count) }
local optimiser = vg.optim.adamw { lr = function(step) return RATE * (1 - (step - 1) / (EPOCHS * steps)) end }
local state = optimiser.init(network)

-- Returns the loss on a batch of rows, and then the next network and the next state.
local train = vg.jit(function(parameters, moments, batch)
  local value, gradients = vg.value_and_grad(loss)(parameters, features[batch], classes[batch])
  return value, optimiser.step(parameters, gradients, moments)
end)

local accuracy = vg.jit(function(parameters, chosen)
  return predict(parameters, features[chosen], false):argmax(2):eq(classes[chosen]):mean()
end)

say("A %d-%d-%d network on %s: %d rows to train on and %d held out (%s)",
  features.shape[2], HIDDEN, class_count, features.device, #training, held_count, arg[1] or "generated")

for epoch = 1, EPOCHS do
  local order, total = vg.random.permutation(training), 0
  for i = 1, steps do
    local value
    value, network, state = train(network, state, order[vg.ds((i - 1) * batch_size + 1, batch_size)])
    total = total + value
  end
  local score = accuracy(network, held_out):item()
  say("epoch %d  loss %.4f  held-out accuracy %.1f%%", epoch, (total / steps):item(), 100 * score)
end
