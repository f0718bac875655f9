-- Compiles what is typed at the prompt, so that its top-level locals outlive their line.
--
-- They stay real locals: each is kept as the upvalue of a small function, its reader, and later lines are joined to
-- that upvalue. So closures share them as they would in a file.

local pretty = require "vgpu.cli.pretty"

---@class vgpu.cli.Scope
---@field readers table<string, function>
local Scope = {}
Scope.__index = Scope

local CHUNK_NAME = "=input"

---@return vgpu.cli.Scope
function Scope.new() return setmetatable({ readers = {} }, Scope) end

--- The value of a local or global variable.
---@param name string
---@return any
function Scope:get(name)
  local reader = self.readers[name]
  if reader then return reader() end
  return rawget(_G, name)
end

--- Every word of the code that could be a variable.
---@param code string
---@return string[]
function Scope.names_in(code)
  local names, seen = {}, {}
  for word in code:gmatch("[%a_][%w_]*") do
    if not seen[word] and pretty.is_name(word) then names[#names + 1] = word end
    seen[word] = true
  end
  return names
end

---@param problem string?
local function wants_more(problem)
  return problem ~= nil and problem:find("'<eof>'$") ~= nil and not problem:find("unfinished string")
end

-- What the code is, or nil and a syntax error. Code that may go on has both an error and the kind "incomplete".
---@param code string
---@return "expression"|"statements"|"incomplete"|nil kind, string? problem
local function classify(code)
  local expression, expression_problem = loadstring("return " .. code, CHUNK_NAME)
  if expression and loadstring("f(" .. code .. "\n)") then return "expression" end
  local statements, problem = loadstring(code, CHUNK_NAME)
  if statements then return "statements" end
  if wants_more(expression_problem) then return "incomplete", expression_problem end
  if wants_more(problem) then return "incomplete", problem end
  local first_word = code:match("^%s*([%a_][%w_]*)")
  local is_statement = (first_word and not pretty.is_name(first_word)) or code:find("^[^(]*[^=~<>]=[^=]")
  return nil, is_statement and problem or expression_problem or problem
end

-- A tail call would drop the user's line from errors, so an expression's values pass through a function.
local function pass(...) return ... end

---@param code string
---@param kind string?
---@param names string[]
local function body_of(code, kind, names)
  if kind == "expression" then
    local ends_in_comment = not loadstring("f(" .. code .. ")")
    return "return __pass(" .. code .. (ends_in_comment and "\n)" or ")")
  end
  if not loadstring(code .. "\ndo end") then return code end -- it ends with `return`
  local readers = {}
  for i, name in ipairs(names) do readers[i] = ("function() return %s end"):format(name) end
  return ("%s\ndo __keep{%s} end"):format(code, table.concat(readers, ", "))
end

-- The reader of a name that turned out not to be a local has no upvalue.
---@param readers function[]
function Scope:keep(readers)
  for _, reader in ipairs(readers) do
    local name = debug.getupvalue(reader, 1)
    if name then self.readers[name] = reader end
  end
end

---@param chunk function
function Scope:join(chunk)
  for i = 1, debug.getinfo(chunk, "u").nups do
    local reader = self.readers[debug.getupvalue(chunk, i)]
    if reader then debug.upvaluejoin(chunk, i, reader, 1) end
  end
end

--- A function that runs the code and returns its values; or nil, a syntax error, and whether more lines could mend it.
---@param code string
---@return function? chunk, string? problem, boolean? incomplete
function Scope:compile(code)
  local kind, problem = classify(code)
  if kind ~= "expression" and kind ~= "statements" then return nil, problem, kind == "incomplete" end
  local names, declared = Scope.names_in(code), { "__pass", "__keep" }
  for _, name in ipairs(names) do
    if self.readers[name] then declared[#declared + 1] = name end
  end
  local head = ("local %s = ... return function(...) "):format(table.concat(declared, ", "))
  local make, too_large = loadstring(head .. body_of(code, kind, names) .. "\nend", CHUNK_NAME)
  if not make then return nil, too_large end
  local chunk = make(pass, function(readers) self:keep(readers) end)
  self:join(chunk)
  return chunk
end

return Scope
