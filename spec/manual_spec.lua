-- The examples in the manual print what their "-->" comments say.

local support = require "spec.support"

for page in support.succeeds(support.run { "grep", "-rlF", "-e", "--> ", "docs" }):gmatch("%S+") do
  describe(page, function()
    it("has examples that run, one after another, and print what they show", function()
      local source, shown = "", ""
      for example in support.read_file(page):gmatch("```lua\n(.-)```") do
        source = source .. example
      end
      for line in source:gmatch("%-%-> ([^\n]*\n)") do
        shown = shown .. line
      end
      assert.are_not.equal("", shown)
      assert.equal(shown, (support.succeeds(support.run_lua(source)):gsub("\t", " ")))
    end)
  end)
end
