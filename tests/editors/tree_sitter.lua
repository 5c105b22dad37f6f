-- Parses a text in Neovim. Returns the CXL nodes as {type, start, end} in bytes, and each highlight's capture by its start.
local language, text = ...
local parser = vim.treesitter.get_string_parser(text, language)
local nodes, captures = {}, {}

local function visit_node(node)
  table.insert(nodes, { node:missing() and "ERROR" or node:type(), (select(3, node:start())), (select(3, node:end_())) })
  for child in node:iter_children() do
    visit_node(child)
  end
end

parser:parse(true)
parser:for_each_tree(function(tree, language_tree)
  if language_tree:lang() == "cxl" then
    visit_node(tree:root())
    local query = assert(vim.treesitter.query.get("cxl", "highlights"))
    for capture_id, node in query:iter_captures(tree:root(), text) do
      table.insert(captures, { (select(3, node:start())), query.captures[capture_id] })
    end
  end
end)
return { nodes, captures }
