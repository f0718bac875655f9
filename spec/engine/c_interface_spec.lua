-- vgpu.h is enough, by itself, for a C program.

local support = require "spec.support"

describe("a C program with only vgpu.h", function()
  it("runs ops, indexes, uses Refs, archives and DLPack, and leaves no tensor behind", function()
    local env = { ROOT = support.root, LIBRARY = support.root .. "/build/vgpu/libvgpu.so" }
    local printed = support.succeeds(support.run([[
      cp "$ROOT/engine/vgpu.h" . && ln -s "$LIBRARY" "$(objdump -p "$LIBRARY" | awk '/SONAME/ { print $2 }')" &&
      cc -std=c11 -Wall -Wextra -Werror -I. "$ROOT/spec/support/c_interface.c" "$LIBRARY" -o program &&
      LD_LIBRARY_PATH=. ./program]], { env = env, cwd = support.scratch() }))
    assert.same({
      "op float64 2 91",
      "index float64 1 15",
      "ref float64 2 51",
      "weights float64 2 21",
      "dlpack float64 2 21",
      "1 6",
      "0 there is no elementwise op 'tan2'",
    }, { printed:match(("([^\n]*)\n"):rep(7)) })
  end)
end)
