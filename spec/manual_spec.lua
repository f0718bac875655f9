-- The examples in the manual of tensors print what their "-->" comments say.

local support = require "spec.support"

describe("docs/tensors.md", function()
  it("has examples that run, one after another, and print what they show", function()
    local source, shown = "", ""
    for example in support.read_file("docs/tensors.md"):gmatch("```lua\n(.-)```") do
      source = source .. example
    end
    for line in source:gmatch("%-%-> ([^\n]*\n)") do
      shown = shown .. line
    end
    assert.are_not.equal("", shown)
    assert.equal(shown, (support.succeeds(support.run_lua(source)):gsub("\t", " ")))
  end)
end)
