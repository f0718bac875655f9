local Terminal = require "spec.support.terminal"
local support = require "spec.support"

local VGPU, PROMPT = support.root .. "/lua/bin/vgpu", "vgpu> "
local CTRL_A, CTRL_C, CTRL_D, UP, LEFT = "\1", "\3", "\4", "\27[A", "\27[D"
local PASTE_START, PASTE_END = "\27[200~", "\27[201~"

local function holds(text, part) assert(text:find(part, 1, true), ("%q lacks %q"):format(text, part)) end

describe("the prompt, with piped input", function()
  local function piped(...)
    return support.run({ VGPU }, { stdin = table.concat({ ... }, "\n"), env = { COLUMNS = false } })
  end
  local function output(...) return support.succeeds(piped(...)) end

  it("echoes expressions, with no prompt or banner", function()
    assert.equal("3\na\tnil\t2\n42\n", output("1 + 2", "x = 5", "'a', nil, 2", "", "= x + 37 -- note", "tostring(1);"))
  end)

  it("keeps the last value in _, past calls that give none", function()
    assert.equal("20\nhi\n21\n6\n", output("4 * 5", "print('hi')", "_ + 1", "vg.arange(4):sum()"))
  end)

  it("keeps locals as locals, shared with the closures that captured them", function()
    assert.equal("2\n12\nnil\n0\n", output("local n = 0", "local function bump() n = n + 1 end", "bump() bump()", "n",
      "n = 10; bump() bump()", "n", "_G.n", "local n = 0", "bump()", "n"))
  end)

  it("does not keep the locals of inner blocks, and has no limit on how many it keeps", function()
    local lines = { "do local inner = 1 end" }
    for i = 1, 300 do lines[#lines + 1] = ("local v%d = %d"):format(i, i) end
    assert.equal("nil\t301\n", output(table.concat(lines, "\n"), "inner, v1 + v300"))
  end)

  it("reads on until the input is complete", function()
    assert.equal("9\n3\na\nb\n", output("function f(x)", "  return x * x", "end", "f(", "3)", "1 +", "2", "[[a", "b]]"))
  end)

  it("shows tables readably", function()
    assert.equal('{1, "a\\n", [10] = true, ["end"] = 1, k = {x = 2}}\n{me = <cycle>}\n',
      output("{1, 'a\\n', k = {x = 2}, ['end'] = 1, [10] = true}", "t = {}; t.me = t", "t"))
    local long = output("t = {} for i = 1, 1e5 do t[i] = i end", "t")
    holds(long, "99900 more")
    for line in long:gmatch("[^\n]+") do assert.is_true(#line <= 80) end
    holds(output("{w = vg.array{1.5, 2.5}}"), "2.5")
  end)

  it("goes on after errors, and fails at the end", function()
    local result = piped("error('first')", "1 + * 2", "x = = 1", "error({code = 7})", "2 + 2", "if true then")
    assert.same({ 1, "4\n" }, { result.status, result.stdout })
    for _, part in ipairs { "input:1: first", "near '*'", "near '='", "{code = 7}", "'end' expected" } do
      holds(result.stderr, part)
    end
  end)

  it("reports errors without the library's frames", function()
    local result = piped("function f(x)\nlocal y = x:reshape(7)\nreturn y end", "f(vg.zeros(3))")
    assert.matches("^input:2: .*reshape", result.stderr)
    holds(result.stderr, "at input:2 in 'f'")
    assert.is_nil(result.stderr:find(".lua", 1, true))
    assert.matches("^input:1: [^\n]*\n$", piped("vg.zeros(3)[0]").stderr)
  end)

  it("gives help", function()
    local text = output("?softmax")
    assert.equal(require("vgpu").help("softmax"):gsub("%s+", " ") .. " ", (text:gsub("%s+", " ")))
    assert.equal(text:rep(6),
      output("? vg.softmax", "?x:softmax()", "softmax?", "help(vg.softmax)", "help('softmax')", "vg.softmax"))
    holds(output("?"), "%time")
    holds(piped("?sofmax").stderr, "softmax")
  end)

  it("describes the module, its namespaces and variables, which come before ops of the same name", function()
    holds(output("vg"), "elementwise")
    holds(output("vg.random"), "random.normal")
    holds(output("?testing"), "testing.assert_allclose")
    holds(output("?jit"), "jit(f")
    assert.equal("a tensor: int8 {2, 3} on cpu\na function, defined at input:1\n",
      output("local sum = vg.zeros({2, 3}, 'int8')", "?sum", "function f() end", "?f"))
    assert.matches("^function: ", output("vg.jit(print)"))
    assert.equal("vectorize(v, k)\n", output("local scale = vg.vectorize(function(v, k) return v * k end)", "?scale"))
  end)

  it("says what Lua has for the habits of Python", function()
    local hints = {
      ["x != 1"] = "~=", ["x ** 2"] = "x ^ y", ["x[1:2]"] = "x[{{2, 4}}]", ["x[1, 2]"] = "x[{2, 3}]",
      ["vg.array([1, 2])"] = "{1, 2, 3}", ["x:sum(axis=1)"] = "{axis = 2}", ["x += 1"] = "x = x + y",
      ["x @ x"] = "matmul", ["x.sum()"] = "x:sum()", ["import numpy"] = "require",
    }
    for typed, hint in pairs(hints) do holds(piped("x = vg.eye(2)", typed).stderr:match("hint: .*") or "", hint) end
    assert.is_nil(piped("x = vg.eye(2)", "1 + * '!='", "x.shape()", "vg.sum()").stderr:find("hint"))
  end)

  it("fits help and tables to the screen", function()
    local typed = "?plot\nvg\nvg.arange(50):tolist()"
    for line in support.succeeds(support.run({ VGPU }, { stdin = typed, env = { COLUMNS = "40" } })):gmatch("[^\n]+") do
      assert.is_true(#line <= 40, line)
    end
  end)

  it("computes deferred results within %time", function()
    local text = output("x = vg.ones(1e6)", "%time local y = x * 2 + 1", "before = vg.stats().dispatches",
      "do vg.eval(y) end", "vg.stats().dispatches - before", "%time y:sum()")
    assert.matches("^time: [%d.]+ [mu]?s\n0\n3%S+\ntime: [%d.]+ [mu]?s\n$", text)
    holds(piped("%tmie 1").stderr, "%time")
  end)
end)

describe("the prompt, on a terminal", function()
  local terminal, folder, has_editor

  local function await_prompt()
    local before = terminal:expect(PROMPT)
    if has_editor then terminal:await_editor() end
    return (before:gsub("\27%[%?2004[hl]", "")) -- these turn the marks around pastes on and off
  end

  local function start(arguments)
    if terminal then terminal:close() end
    local command = "env -C %s -u LUA_PATH -u VGPU_HISTORY -u XDG_STATE_HOME HOME=%s TERM=xterm LC_ALL=C %s %s"
    local home = support.quote(folder)
    terminal = Terminal.open(command:format(home, home, support.quote(VGPU), arguments or ""))
    return await_prompt()
  end

  -- Types a line, and returns what is printed in answer.
  local function enter(keys)
    terminal:type(keys .. "\r")
    terminal:expect("\n")
    return await_prompt()
  end

  local function interrupt(code)
    terminal:type("print(('running'):upper()) " .. code .. "\r")
    terminal:expect("RUNNING\n")
    terminal:type(CTRL_C)
    holds(await_prompt(), "interrupted")
  end

  before_each(function()
    folder, has_editor = support.scratch(), true
    start()
  end)

  after_each(function()
    terminal:close()
    terminal = nil
  end)

  it("edits the line, in UTF-8", function()
    assert.equal("123\n", enter("3" .. LEFT .. "2" .. CTRL_A .. "1"))
    assert.equal("2\n", enter("#'éü\127'"))
  end)

  it("prompts for more, and leaves on Ctrl-D", function()
    terminal:type("math.max(1,\r")
    terminal:expect("... ")
    terminal:await_editor()
    assert.equal("7\n", enter("7)"))
    terminal:type(CTRL_D)
    assert.equal(0, terminal:status())
  end)

  it("recalls lines, in this session and the next, from a private file", function()
    enter("6 * 7")
    holds(enter(UP), "42\n")
    start()
    holds(enter(UP), "42\n")
    local path = folder .. "/.local/state/vgpu/history"
    assert.equal("6 * 7\n", support.read_file(path))
    assert.equal("600\n", support.succeeds(support.run { "stat", "-c", "%a", path }))
  end)

  it("completes ops, variables, fields, methods, properties and file names", function()
    support.write_file(folder .. "/measurements.csv", "1,2\n3,4\n")
    enter("local readings = {inner = vg.loadt\t('measu\t')}")
    assert.equal("{{1, 2}, {3, 4}}\n", enter("readi\t.inn\t:toli\t()"))
    assert.equal("4\n", enter("readings.inner:count_non\t()"))
    assert.equal("32\n", enter("readings.inner.nby\t"))
    holds(enter("?logsum\t"), "logsumexp")
  end)

  it("offers a Ref's own methods, and no maths", function()
    enter("local r = vg.ref{1, 2}")
    enter("r:ad\t(5)")
    assert.equal("13\n", enter("r:g\t():sum()"))
  end)

  it("takes a pasted tab as text, and completes again after the paste, even one that was cut short", function()
    terminal:type("1\r")
    terminal:expect("\27[?2004h" .. PROMPT)
    terminal:await_editor()
    terminal:type(PASTE_START .. "local v\t= 4\rlocal s = 'a\tb' print(v\t+ #s, s:byte(2))\r" .. PASTE_END)
    terminal:expect("7\t9\n")
    await_prompt()
    assert.equal("3\n", enter("math.flo\t(3.5)"))
    enter(PASTE_START .. "v = 1")
    assert.equal("4\n", enter("math.flo\t(4.5)"))
  end)

  it("lists the choices when there are several", function()
    terminal:type("vg.soft\t")
    terminal:expect("softplus  softsign")
    terminal:expect(PROMPT .. "vg.soft")
  end)

  it("stops the running line on Ctrl-C, time after time, and keeps the session", function()
    support.write_file(folder .. "/spin.lua", "while true do end")
    enter("local kept = 41")
    interrupt("while true do end")
    interrupt("dofile('spin.lua')")
    support.write_file(folder .. "/slow.lua", "if ready then return 5 end print('RUNNING') while true do end")
    terminal:type("require 'slow'\r")
    terminal:expect("RUNNING\n")
    terminal:type(CTRL_C)
    await_prompt()
    assert.equal("5\n", enter("ready = true return (require 'slow')"))
    interrupt("local x = vg.ones(1000) while true do x = vg.eval(x + 1) end")
    interrupt("vg.jit(function() while true do end end)(vg.ones(1))") -- the trace must not stay open
    assert.equal("42\n", enter("(vg.ones(1) + kept)[1]"))
  end)

  it("stops a compiled loop that never ends", function()
    for _, start_value in ipairs { "vg.zeros(100)", "vg.array(0)" } do -- loops of kernels, and of scalars
      enter("forever = vg.jit(function(x) return vg.while_loop(function(c) return c:ge(0):all() end, vg.abs, x) end)")
      enter("local x = " .. start_value .. " forever(x - 1)")
      terminal:type("print(('running'):upper()) vg.eval(forever(x))\r")
      terminal:expect("RUNNING\n")
      Terminal.pause(300)
      terminal:type(CTRL_C)
      holds(await_prompt(), "interrupted")
      assert.equal("-1\n", enter("forever(x - 1):min()"))
    end
  end)

  it("drops the input being typed on Ctrl-C", function()
    terminal:type("if true then\r")
    terminal:expect("... ")
    terminal:await_editor()
    terminal:type("junk(")
    terminal:expect("junk(")
    Terminal.pause(200) -- the editor notices a signal only while it waits for a key
    terminal:type(CTRL_C)
    await_prompt()
    assert.equal("2\n", enter("1 + 1"))
  end)

  it("works without libedit", function()
    local hide = "local ffi = require 'ffi'; local load = ffi.load; "
      .. "ffi.load = function(name, ...) assert(not name:find('libedit')) return load(name, ...) end"
    has_editor = false
    holds(start("-i -e " .. support.quote(hide)), "install libedit2")
    interrupt("while true do end")
    assert.equal("2\n", enter("1 + 1"))
    terminal:type(CTRL_D)
    assert.equal(0, terminal:status())
  end)
end)

describe("luajit's own prompt", function()
  it("prints tensors, and errors without the module's place", function()
    local typed = "vg = require 'vgpu'\n=vg.eye(2)\nvg.eye(2):reshape(3)\n"
    local result = support.run({ "luajit", "-i" }, { stdin = typed })
    holds(result.stdout, tostring(require("vgpu").eye(2)))
    assert.matches("^stdin:1: reshape: ", result.stderr)
  end)
end)
