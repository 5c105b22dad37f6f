-- Refreshes code lenses. Row counts arrive shortly after an edit, and Neovim does not request them again.

local M = {}

local codelens = vim.lsp.codelens
local needs_manual_refresh_by_buffer = {}

function M.enable_in_buffer(buffer)
  if codelens.enable then
    return codelens.enable(true, { bufnr = buffer })
  end
  -- Neovim 0.11 requests lenses only on `codelens.refresh`.
  needs_manual_refresh_by_buffer[buffer] = true
  vim.api.nvim_create_autocmd({ "TextChanged", "InsertLeave", "CursorHold" }, {
    buffer = buffer,
    callback = function()
      M.refresh_buffer(buffer)
    end,
  })
  M.refresh_buffer(buffer)
end

function M.refresh_buffer(buffer)
  if needs_manual_refresh_by_buffer[buffer] then
    codelens.refresh({ bufnr = buffer })
  end
end

--- Neovim 0.12 ignores the server's request while an edit's timer is set, and does not clear the timer after it fires.
function M.on_refresh_request(...)
  for _, provider in pairs(vim.tbl_get(package.loaded, "vim.lsp._capability", "all", "codelens", "active") or {}) do
    if provider.timer and provider.timer:is_closing() then
      provider.timer = nil
    end
  end
  return codelens.on_refresh(...)
end

return M
