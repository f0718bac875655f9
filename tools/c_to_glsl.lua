-- Turns the C of fit's solver into GLSL, so that both devices run one source. shaders/fit.glsl has the rest.
-- usage: luajit tools/c_to_glsl.lua OUTPUT FILE...
--
-- The output has two sections: the enums of all the files, and the code of those that are not headers. That code must
-- keep to what the two languages share, and to these forms:
--   - `double` becomes the shader's float type, and WIDE says whether that has 64 bits.
--   - Nothing converts by itself: a real literal has a point or an exponent, REAL and WHOLE cast, and a test is a bool.
--   - An array has one of the types fit_vector, fit_triangle, fit_square and fit_sums, and no initialiser. It becomes
--     a place in a buffer, since drivers take minutes to compile arrays of this size that are variables.
--   - Other pointers are parameters that point to structures. A local structure is declared as an array of one.
--   - The model, `m`, is a global variable, since a shader would copy it into every call.

local declared = { VECTOR = 0, MATRIX = 0 }

-- Nothing is recursive, so each local array can have a place of its own.
local function place_arrays(indent, kind, names)
  local size = kind == "vector" and "VECTOR" or "MATRIX"
  return indent .. "int " .. names:gsub("[%w_]+", function(name)
    declared[size] = declared[size] + 1
    return ("%s = %s(%d)"):format(name, size, declared[size] - 1)
  end) .. ";"
end

local RULES = {
  { "//[^\n]*", "" },
  { "#include[^\n]*", "" },
  { "enum %b{};", "" },
  { "typedef struct (%b{}) ([%w_]+);", "struct %2 %1;" },
  { "%f[%w_]restrict ", "" },
  { "(\n +)fit_(%l+) ([%w_, ]+);", place_arrays },
  { "double %*", "int " },
  { "const model %*m", "int m" },
  { "m%->n%f[^%w_]", "N" },
  { "m%->(lengths)", "the.now.%1" },
  { "m%->(spans)", "the.now.%1" },
  { "m%->(triangle)", "the.now.%1" },
  { "m%->", "the." },
  { "%->", "." },
  { "const ([%w_]+) %*", "%1 " },
  { "([(,] ?)([%w_]+) %*([%w_]+[,)])", "%1inout %2 %3" },
  { "(\n +[%w_]+ [%w_]+)%[1%];", "%1;" },
  { "([%w_]+%b())%[(.-)%]", "AT(%1, %2)" },
  { "([%w_.]+)%[(.-)%]", "AT(%1, %2)" },
  { "%f[%w_.](%d+)e", "%1.0e" },
}
local WORDS = {
  double = "T", int64_t = "int", static = "", INLINED = "", UNROLLED = "", REAL = "T", WHOLE = "int", fabs = "abs",
  isfinite = "m_isfinite", isinf = "m_isinf", isnan = "m_isnan",
  fit_vector = "int", fit_triangle = "int", fit_square = "int", fit_sums = "int",
}

local constants, code = {}, {}
for i = 2, #arg do
  local file = assert(io.open(arg[i], "rb"))
  local text = file:read("*a")
  file:close()
  for members in text:gsub("//[^\n]*", ""):gmatch("enum {(.-)}") do
    local value = -1
    for name, given in members:gmatch("([%u_][%u%d_]*) ?=? ?(%d*)") do
      value = tonumber(given) or value + 1
      constants[#constants + 1] = ("const int %s = %d;\n"):format(name, value)
    end
  end
  for _, rule in ipairs(RULES) do
    text = text:gsub(rule[1], rule[2])
  end
  code[#code + 1] = arg[i]:find("%.c$") and text:gsub("[%w_]+", WORDS) or nil
end

constants[#constants + 1] = ("#define VECTORS %d\n#define MATRICES %d\n"):format(declared.VECTOR, declared.MATRIX)

local output = assert(io.open(arg[1], "wb"))
assert(output:write("\n//: constants\n", table.concat(constants), "\n//: code\n", table.concat(code)))
assert(output:close())
