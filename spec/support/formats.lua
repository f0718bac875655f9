-- Builds the bytes of files from the formats' specifications, with no help from the code under test.

local ffi = require "ffi"
local support = require "spec.support"
local vg = require "vgpu"

local formats = {}

function formats.packed(c_type, values)
  return ffi.string(ffi.new(c_type .. "[?]", #values, values), #values * ffi.sizeof(c_type))
end

local function u16(...) return formats.packed("uint16_t", { ... }) end
local function u32(...) return formats.packed("uint32_t", { ... }) end
local function u64(...) return formats.packed("uint64_t", { ... }) end

function formats.dictionary(code, shape, fortran)
  return ("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }"):format(code, fortran and "True" or "False", shape)
end

function formats.npy(header, data, version)
  local length_type = (version or 1) == 1 and "uint16_t" or "uint32_t"
  header = header .. (" "):rep(-(8 + ffi.sizeof(length_type) + #header + 1) % 64) .. "\n"
  return "\147NUMPY" .. string.char(version or 1, 0) .. formats.packed(length_type, { #header }) .. header .. data
end

function formats.safetensors(header, data) return u64(#header) .. header .. data end

local function crc(bytes)
  local sum = -1
  for i = 1, #bytes do
    sum = bit.bxor(sum, bytes:byte(i))
    for _ = 1, 8 do sum = bit.bxor(bit.rshift(sum, 1), bit.band(sum, 1) * 0xedb88320) end
  end
  return bit.bnot(sum) % 2 ^ 32
end

-- One deflate block that compresses nothing.
local function deflated(bytes) return "\1" .. u16(#bytes, 65535 - #bytes) .. bytes end

--- Entries are {name, bytes}, with an optional `method` (8 deflates) and `flags`. `size` and `packed_size` are lies.
function formats.zip(entries, zip64, claimed_count)
  local body, directory, UNKNOWN = "", "", 2 ^ 32 - 1
  for _, entry in ipairs(entries) do
    local name, data = entry[1], entry.method == 8 and deflated(entry[2]) or entry[2]
    local size, packed_size = entry.size or #entry[2], entry.packed_size or #data
    local extra = zip64 and u16(1, 16) .. u64(size, packed_size) or ""
    local about = u16(45, entry.flags or 0, entry.method or 0, 0, 33)
      .. u32(crc(entry[2]), zip64 and UNKNOWN or packed_size, zip64 and UNKNOWN or size) .. u16(#name, #extra)
    directory = directory .. "PK\1\2" .. u16(45) .. about .. u16(0, 0, 0) .. u32(0, #body) .. name .. extra
    body = body .. "PK\3\4" .. about .. name .. extra .. data
  end
  local count = claimed_count or #entries
  local ending = "PK\5\6" .. u16(0, 0, count, count) .. u32(#directory, #body) .. u16(0)
  if not zip64 then return body .. directory .. ending end
  return body .. directory .. "PK\6\6" .. u64(44) .. u16(45, 45) .. u32(0, 0) .. u64(count, count, #directory, #body)
    .. "PK\6\7" .. u32(0) .. u64(#body + #directory) .. u32(1)
    .. "PK\5\6" .. u16(0, 0, 65535, 65535) .. u32(UNKNOWN, UNKNOWN) .. u16(0)
end

local function big_endian(number) return u32(number):reverse() end

function formats.png_chunk(name, data) return big_endian(#data) .. name .. data .. big_endian(crc(name .. data)) end

--- `rows` are unfiltered. `about` is {width, height, depth, colour type}, with optional `chunks` and `interlaced`.
function formats.png(about, rows)
  local data, low, high = "\0" .. table.concat(rows, "\0"), 1, 0
  for i = 1, #data do
    low = (low + data:byte(i)) % 65521
    high = (high + low) % 65521
  end
  local header = big_endian(about[1]) .. big_endian(about[2])
    .. string.char(about[3], about[4], 0, 0, about.interlaced and 1 or 0)
  return "\137PNG\r\n\26\n" .. formats.png_chunk("IHDR", header) .. (about.chunks or "")
    .. formats.png_chunk("IDAT", "\120\1" .. deflated(data) .. big_endian(high * 65536 + low))
    .. formats.png_chunk("IEND", "")
end

--- A TIFF. Each page has `blocks`, the bytes of its strips or tiles, and tags by number: numbers, lists or strings.
function formats.tiff(pages, is_big_endian, is_bigtiff)
  local function pack(c_type, value)
    local bytes = formats.packed(c_type, { value })
    return is_big_endian and bytes:reverse() or bytes
  end
  local word, size = is_bigtiff and "uint64_t" or "uint32_t", is_bigtiff and 8 or 4
  local file = (is_big_endian and "MM" or "II") .. pack("uint16_t", is_bigtiff and 43 or 42)
    .. (is_bigtiff and pack("uint16_t", 8) .. "\0\0" or "")
  for _, page in ipairs(pages) do
    local start, data, tags, numbers, entries, offsets, counts = #file + size, "", {}, {}, "", {}, {}
    for i, block in ipairs(page.blocks) do offsets[i], counts[i], data = start + #data, #block, data .. block end
    for tag, value in pairs(page) do tags[tag] = tag ~= "blocks" and value or nil end
    tags[page[322] and 324 or 273], tags[page[322] and 325 or 279], tags[262] = offsets, counts, tags[262] or 1
    for tag in pairs(tags) do numbers[#numbers + 1] = tag end
    table.sort(numbers)
    for _, tag in ipairs(numbers) do
      local value, bytes = tags[tag], ""
      for _, item in ipairs(type(value) == "number" and { value } or type(value) == "table" and value or {}) do
        bytes = bytes .. pack("uint32_t", item)
      end
      local is_text = type(value) == "string"
      bytes = is_text and value .. "\0" or bytes
      entries = entries .. pack("uint16_t", tag) .. pack("uint16_t", is_text and 2 or 4)
        .. pack(word, #bytes / (is_text and 1 or 4))
        .. (#bytes > size and pack(word, start + #data) or bytes .. ("\0"):rep(size - #bytes))
      data = #bytes > size and data .. bytes or data
    end
    file = file .. pack(word, start + #data) .. data .. pack(is_bigtiff and word or "uint16_t", #numbers) .. entries
  end
  return file .. pack(word, 0)
end

--- A tensor of random bits.
function formats.noise(random, dtype, shape)
  local function byte() return random.integer(0, dtype == "bool" and 1 or 255) end
  local bytes = string.char(unpack(random.list(vg.zeros(shape, dtype).nbytes, byte)))
  return vg.frombuffer(bytes, { dtype = dtype, shape = shape })
end

--- The warnings that `action` prints, and then its results.
function formats.warnings(action, ...)
  local stderr, heard = io.stderr, {}
  rawset(io, "stderr", { write = function(_, ...) heard[#heard + 1] = table.concat { ... } end })
  local results = { pcall(action, ...) }
  rawset(io, "stderr", stderr)
  if not results[1] then error(results[2], 0) end
  return table.concat(heard), unpack(results, 2)
end

--- Asserts that `read` raises an error with these words, and allocates no tensor of any size worth noting.
function formats.refuses_at_once(read, ...)
  local peak = vg.stats().peak_bytes
  support.raises(read, ...)
  assert(vg.stats().peak_bytes < peak + 2 ^ 20, "memory was allocated first")
end

--- Cuts a file at every length, which `read` must refuse, and damages each byte, which it must survive.
--- `check` sees what is read in spite of damage. Every error must name the file.
function formats.withstands_damage(path, read, check)
  local whole, random = support.read_file(path), support.random(7)
  local function rewrite(bytes)
    os.remove(path) -- writing over a file makes some file systems wait for the disk
    return support.write_file(path, bytes)
  end
  for at = 1, #whole do
    rewrite(whole:sub(1, at - 1))
    support.raises(function() read(path) end, path)
    local other = string.char((whole:byte(at) + random.integer(1, 255)) % 256)
    local ok, result = pcall(read, rewrite(whole:sub(1, at - 1) .. other .. whole:sub(at + 1)))
    if ok then check(result) else assert(result:find(path, 1, true), result) end
  end
end

return formats
