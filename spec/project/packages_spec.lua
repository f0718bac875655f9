-- tools/packages.sh, on a pretend machine: its apt knows one release's names, and installs by writing a line.

local support = require "spec.support"

local COMMANDS = {
  id = "echo 0",
  ldconfig = 'cat "$MACHINE/installed"',
  find = "echo found",
  ["apt-cache"] = [[
    if grep -q "^$2 " "$MACHINE/known"; then echo "  Candidate: 1.0"; else echo "  Candidate: (none)"; fi]],
  ["apt-get"] = [[
    case " $* " in *" update "*) exit 0 ;; esac
    while [ "$1" != install ]; do shift; done
    shift
    for name; do grep "^$name " "$MACHINE/known" | grep -qv broken || exit 100; done
    for name; do grep "^$name " "$MACHINE/known" >>"$MACHINE/installed"; done]],
}
local EVERYWHERE = "libopenblas0-pthread libopenblas.so.0\nlibepoxy0 libepoxy.so.0\nlibegl1 libEGL.so.1\n"
  .. "libegl-mesa0 libEGL_mesa.so.0\nlibedit2 libedit.so.2\nlibjansson4 libjansson.so.4\nlibtiff6 libtiff.so.6\n"

local function install(known)
  local machine = support.scratch()
  for name, body in pairs(COMMANDS) do support.write_file(machine .. "/" .. name, "#!/bin/sh\n" .. body .. "\n") end
  support.succeeds(support.run("chmod +x *", { cwd = machine }))
  support.write_file(machine .. "/known", known)
  support.write_file(machine .. "/installed", "")
  local env = { MACHINE = machine, PATH = machine .. ":" .. os.getenv("PATH") }
  return support.run({ "sh", "tools/packages.sh", "install", "run" }, { env = env }),
    support.read_file(machine .. "/installed")
end

describe("installing packages", function()
  for release, own in pairs {
    ["Debian 12"] = "libzip4 libzip.so.4\nlibpng16-16 libpng16.so.16\nlibturbojpeg0 libturbojpeg.so.0\n",
    ["Debian 13"] = "libzip5 libzip.so.5\nlibpng16-16t64 libpng16.so.16\nlibturbojpeg0 libturbojpeg.so.0\n",
    ["Ubuntu 24.04"] = "libzip4t64 libzip.so.4\nlibpng16-16t64 libpng16.so.16\nlibturbojpeg libturbojpeg.so.0\n",
  } do
    it("finds the names of " .. release, function()
      local result, installed = install(EVERYWHERE .. own)
      support.succeeds(result)
      assert.equal(#EVERYWHERE + #own, #installed)
    end)
  end

  it("installs the rest when one is unknown and another is broken, and names those", function()
    local result, installed = install(EVERYWHERE .. "libpng16-16 broken\nlibturbojpeg libturbojpeg.so.0\n")
    assert.equal(EVERYWHERE .. "libturbojpeg libturbojpeg.so.0\n", installed)
    assert.equal(1, result.status)
    assert.matches("libzip4 or libzip5 or libzip4t64.*libpng16%-16", result.stderr)
  end)
end)
