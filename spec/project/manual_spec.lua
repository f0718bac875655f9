-- The manual's code runs and prints what it shows, its links lead somewhere, and every example runs.

local support = require "spec.support"

local VGPU, END_OF_BLOCK = support.root .. "/lua/bin/vgpu", "\1"

local function lines_of(text) return text:gsub("[^\n]$", "%0\n"):gmatch("([^\n]*)\n") end
local function listed(command) return lines_of(support.run(command).stdout) end
local function tidy(text) return (text:gsub("\t", " "):gsub(" +\n", "\n")) end

-- The fenced blocks in one language: each is a list of lines, and knows the page's line of its opening fence.
local function blocks_of(text, language)
  local blocks, open, number = {}, nil, 0
  for line in lines_of(text) do
    number = number + 1
    local fence = line:match("^%s*```(%w*)")
    if fence then
      open = not open and { line = number } or nil
      if open and fence == language then blocks[#blocks + 1] = open end
    elseif open then
      open[#open + 1] = line
    end
  end
  assert(not open, "a fence is never closed")
  return blocks
end

-- The set of names by which a link can reach the page's headings.
local function anchors_of(text)
  local anchors = {}
  for heading in ("\n" .. text:gsub("```.-```", "")):gmatch("\n#+ ([^\n]*)") do
    anchors[heading:lower():gsub("[^%w_ \128-\255-]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

-- The blocks run in order as one script, whose line numbers are the page's. One that has "-->" comments must print
-- exactly those; any other may print what it likes.
local function check_script(page, blocks)
  local source, folder = {}, support.scratch()
  for _, block in ipairs(blocks) do
    while #source < block.line do source[#source + 1] = "" end
    for _, line in ipairs(block) do source[#source + 1] = line end
    source[#source + 1] = ("do io.write(%q) io.flush() end"):format(END_OF_BLOCK)
  end
  local script = page:match("[^/]*$")
  support.write_file(folder .. "/" .. script, table.concat(source, "\n"))
  local outputs = support.succeeds(support.run({ VGPU, script }, { cwd = folder })):gmatch("(.-)" .. END_OF_BLOCK)
  for _, block in ipairs(blocks) do
    local shown, printed = "", assert(outputs(), "the script ended early")
    for line in (table.concat(block, "\n") .. "\n"):gmatch("%-%-> ([^\n]*\n)") do shown = shown .. line end
    if shown ~= "" then assert.equal(tidy(shown), tidy(printed), ("%s:%d"):format(page, block.line)) end
  end
end

-- In a ```repl block, what follows a prompt is typed, and the rest must be the answer.
local function check_session(blocks)
  local typed, shown = "", ""
  for _, block in ipairs(blocks) do
    for _, line in ipairs(block) do
      local input = line:match("^vgpu> (.*)") or line:match("^  %.%.%. (.*)")
      if input then typed = typed .. input .. "\n" else shown = shown .. line .. "\n" end
    end
  end
  assert.equal(tidy(shown), tidy(support.succeeds(support.run({ VGPU }, { cwd = support.scratch(), stdin = typed }))))
end

describe("the check on the manual", function()
  it("notices a wrong answer, an error and an early end", function()
    local function check(text) check_script("page.md", blocks_of(text, "lua")) end
    check("```lua\nlocal x = 1 print('anything')\n```\n```lua\nprint(x, 2) --> 1 2\n```")
    support.raises(function() check("text\n```lua\nprint(1) --> 2\n```") end, "page.md:2")
    support.raises(function() check("text\n  ```lua\n  vg.zeros(3):reshape(2)\n  ```") end, "page.md:3:", "reshape")
    support.raises(function() check("```lua\nos.exit(0)\n```") end, "ended early")
    assert.has_error(function() check_session { { "vgpu> 1 + 1", "3" } } end)
  end)
end)

for page in listed("ls README.md; find docs -name '*.md' | sort") do
  describe(page, function()
    local text = support.read_file(page)
    local script, session = blocks_of(text, "lua"), blocks_of(text, "repl")
    if #script > 0 then it("has code that prints what it shows", function() check_script(page, script) end) end
    if #session > 0 then it("shows what the prompt answers", function() check_session(session) end) end

    it("links only to files and headings that exist", function()
      for target, anchor in text:gsub("```.-```", ""):gsub("`[^`\n]*`", ""):gmatch("%]%(([^)#:%s]*)#?([^):%s]*)%)") do
        local path = target == "" and page or page:gsub("[^/]*$", "") .. target
        local message = ("%s links to %s#%s"):format(page, target, anchor)
        assert(io.open(path), message):close()
        assert(anchor == "" or anchors_of(support.read_file(path))[anchor], message)
      end
    end)
  end)
end

for example in listed("find examples -type f -name '*.lua' | sort") do
  local has_own_spec = support.run({ "grep", "-rqF", "--include=*_spec.lua", example, "spec" }).status == 0
  if not has_own_spec then
    describe(example, function()
      it("runs with no arguments, and says what it found", function()
        local command = { VGPU, support.root .. "/" .. example }
        assert.matches("%w", support.succeeds(support.run(command, { cwd = support.scratch() })))
      end)
    end)
  end
end
