vim.bo.commentstring = "# %s"
vim.b.undo_ftplugin = "setlocal commentstring<"

if vim.treesitter.language.add("cxl") then
  vim.treesitter.start()
end
