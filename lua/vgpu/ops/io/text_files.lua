-- Numbers in text files, and files of raw elements.

local ffi = require "ffi"
local arguments = require "vgpu.core.arguments"
local dtypes = require "vgpu.core.dtypes"
local engine = require "vgpu.core.engine"
local errors = require "vgpu.core.errors"
local paths = require "vgpu.ops.io.paths"
local registry = require "vgpu.names.registry"
local values = require "vgpu.core.values"

local C, library = engine.C, registry.library
local define = registry.definer("files", "cpu")

---@param packed any
---@param count integer
---@return string[]
local function split_names(packed, count)
  local names = {}
  for i = 1, count do
    names[i] = ffi.string(packed)
    packed = packed + #names[i] + 1
  end
  return names
end

---@param na_values any a string or a number, or a list of them
---@return ffi.cdata* spellings
---@return integer count
local function spellings_for_c(na_values)
  if type(na_values) ~= "table" then na_values = { na_values } end
  local list = {}
  for i = 1, arguments.length(na_values) do
    local value = na_values[i]
    if type(value) ~= "number" and type(value) ~= "string" then
      errors.expected("strings or numbers for na_values", value)
    end
    list[i] = type(value) == "number" and ("%.17g"):format(value):gsub(",", ".") or arguments.text(value, "na_values")
  end
  return engine.anchor(ffi.new("const char *[?]", #list, list), list), #list
end

define(
  "loadtxt(path, delimiter?, skiprows?, usecols?, dtype?, decimal?, max_rows?, unpack?, comments?, na_values?, "
    .. "skip_footer?, skip_lines?)",
  "The table of numbers in a text file, gzipped or not, and its column names if it has a header.",
  function(path, delimiter, skiprows, usecols, dtype, decimal, max_rows, by_columns, comments, na_values, footer, lines)
    arguments.choice(comments, "comments", { "#" })
    ---@type any, any
    local options, names = ffi.new("vg_text_options"), ffi.new("const char *[1]")
    local count, columns = 0, nil
    if usecols then
      count, columns = arguments.to_c(arguments.integers(usecols, "a column"))
    end
    if not rawequal(delimiter, nil) then options.delimiter = arguments.text(delimiter, "the delimiter") end
    if not rawequal(decimal, nil) then options.decimal = arguments.choice(decimal, "decimal", { ".", "," }):byte() end
    options.skip_rows = arguments.count(skiprows or 0, "skiprows")
    options.most_rows = rawequal(max_rows, nil) and 0 or arguments.integer(max_rows, "max_rows")
    if max_rows and options.most_rows < 1 then errors.raise("max_rows must be at least 1") end
    options.columns, options.column_count = columns, count
    options.dtype = dtypes.get(dtype or "float64").id
    engine.anchor(options, { delimiter, columns })
    local missing, missing_count = spellings_for_c(na_values)
    local line_count, skipped = arguments.to_c(arguments.integers(lines or {}, "a line"))
    path, footer = paths.check(path), arguments.count(footer or 0, "skip_footer")
    local x = engine.make(C.vg_load_table, names, path, options, missing, missing_count, skipped, line_count, footer)
    local header = names[0] ~= nil and split_names(names[0], x.shape[2])
    if arguments.flag(by_columns, "unpack") then x = library.transpose(x) end
    if header then return x, header end
    return x
  end
)

---@param value any
---@param what string
---@param default string
---@return string
local function text_or(value, what, default)
  return rawequal(value, nil) and default or arguments.text(value, what)
end

---@param cell string
---@return boolean
local function is_formula(cell)
  return cell:find('^[%s"]*[=+%-@]') ~= nil and not tonumber(cell)
end

---Puts an apostrophe before each cell that a spreadsheet would run as a formula, whichever delimiter it expects.
---@param text string
---@return string
local function guard_cells(text)
  return (text:gsub("[^,;|\t\r\n]+", function(cell)
    return is_formula(cell) and "'" .. cell
  end))
end

---The same for a delimiter of the user's own. A sign with nothing after it, as in "T = 5", is no formula.
---@param text string
---@param delimiter string
---@return string
local function guard_after(text, delimiter)
  if delimiter == "" then return text end
  return (text:gsub(delimiter:gsub("%p", "%%%0") .. "()", function(start)
    local stop = text:find(delimiter, start, true)
    local cell = text:sub(start, stop and stop - 1 or -1):match("^[^,;|\t\n]*")
    return #cell > 1 and is_formula(cell) and delimiter .. "'"
  end))
end

---A header or footer.
---@param remark string
---@param comments string
---@param delimiter string
---@param newline string
---@return string
local function as_comment(remark, comments, delimiter, newline)
  if remark == "" then return "" end
  remark = comments .. remark:gsub("\r\n?", "\n"):gsub("\n", function()
    return "\n" .. comments
  end)
  return guard_after(guard_cells(remark), delimiter) .. newline
end

---@param names any
---@param count integer
---@param delimiter string
---@return string
local function row_of_names(names, count, delimiter)
  if type(names) ~= "table" then errors.expected("a list of strings for names", names) end
  if arguments.length(names) ~= count then errors.raise("got %d names for %d columns", #names, count) end
  local cells = {}
  for i = 1, count do
    local name = arguments.text(names[i], "a name")
    if name ~= "" and (is_formula(name) or C.vg_reads_as_value(name)) then name = "'" .. name end
    name = name:gsub("[,;|\t\r\n].*", guard_cells)
    local needs_quotes = name == "" or name:find('[%s",;|#]') or name:find(delimiter, 1, true)
    cells[i] = needs_quotes and '"' .. name:gsub('"', '""') .. '"' or name
  end
  return table.concat(cells, delimiter)
end

---@param format string
---@return integer
local function count_conversions(format)
  return (select(2, format:gsub("%%%%", ""):gsub("%%", "")))
end

---One format, for a number or for a whole row. A complex number takes two conversions.
---@param fmt any
---@param columns integer
---@param delimiter string
---@param is_complex boolean
---@return string
local function row_format(fmt, columns, delimiter, is_complex)
  if type(fmt) == "table" then
    if arguments.length(fmt) ~= columns then errors.raise("got %d formats for %d columns", #fmt, columns) end
    local formats = {}
    for i = 1, columns do
      formats[i] = row_format(arguments.text(fmt[i], "a format"), 1, delimiter, is_complex)
    end
    return table.concat(formats, (delimiter:gsub("%%", "%%%%")))
  end
  local count, wanted = count_conversions(arguments.text(fmt, "fmt")), is_complex and 2 * columns or columns
  if count == 1 then return is_complex and (" (%s%sj)"):format(fmt, (fmt:gsub("%%", "%%+", 1))) or fmt end
  if count == wanted then return fmt end
  return errors.raise("the format '%s' has %d conversions, but needs 1 or %d", fmt, count, wanted)
end

---@param path any
---@param x vgpu.Tensor of two dimensions
---@param fmt any
---@param delimiter string
---@param newline string
---@param header string
---@param footer string
local function write_table(path, x, fmt, delimiter, newline, header, footer)
  local rows, columns, is_complex = x.shape[1], x.shape[2], values.dtype(x).kind == "complex"
  fmt = row_format(fmt, columns, delimiter, is_complex)
  if is_complex then x = library.reshape(library.view_as_real(x), { rows, 2 * columns }) end
  engine.call(C.vg_save_text, path, x, fmt, delimiter, newline, header, footer, paths.extension(path) == "gz")
end

define(
  "savetxt(path, x, fmt?, delimiter?, newline?, header?, footer?, comments?, names?)",
  "Writes a vector or a matrix as text, gzipped if the path ends in .gz.",
  function(path, x, fmt, delimiter, newline, header, footer, comments, names)
    x = values.tensor(x)
    if x.ndim == 1 then x = library.reshape(x, { x.size, 1 }) end
    if x.ndim ~= 2 then errors.raise("expected 1 or 2 dimensions, got the shape %s", arguments.show_shape(x.shape)) end
    delimiter, newline = text_or(delimiter, "the delimiter", " "), text_or(newline, "newline", "\n")
    comments = text_or(comments, "comments", "# ")
    header = as_comment(text_or(header, "the header", ""), comments, delimiter, newline)
    footer = as_comment(text_or(footer, "the footer", ""), comments, delimiter, newline)
    if names then header = header .. row_of_names(names, x.shape[2], delimiter) .. newline end
    write_table(path, x, fmt or "%.18e", delimiter, newline, header, footer)
  end
)

define(
  "fromfile(path, dtype?, count?, sep?, offset?)",
  "A vector of the raw elements in a file or, with a separator, of the numbers in its text.",
  function(path, dtype, count, sep, offset)
    sep, offset = text_or(sep, "sep", ""), arguments.count(offset or 0, "offset")
    if sep ~= "" and offset > 0 then errors.raise("an offset is for binary files, which have no sep") end
    local id = dtypes.get(dtype or dtypes.default_float()).id
    count = arguments.integer(count or -1, "count")
    return engine.make(C.vg_load_raw, paths.check(path), id, count, offset, sep ~= "" and sep or nil)
  end
)

define(
  "tofile(x, path, sep?, format?)",
  "Writes the row-major elements as raw bytes or, with a separator, as text.",
  function(x, path, sep, format)
    x, sep = values.tensor(x), text_or(sep, "sep", "")
    if sep ~= "" then
      write_table(path, library.reshape(x, { 1, x.size }), text_or(format, "the format", "%s"), sep, "", "", "")
    elseif format then
      errors.raise("a format is for text, which needs a sep")
    else
      engine.call(C.vg_save_raw, paths.check(path), x)
    end
  end
)
