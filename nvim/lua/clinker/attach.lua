-- Decides which buffers start the server, and enables lenses and hints in those that it recognizes.

local M = {}

-- A prefilter that avoids starting the server for unrelated YAML. The server makes the final decision.
local TOP_LEVEL_KEY_ALTERNATION = "pipeline|nodes|_compose|channel|group|actions|input|target|tests"
local TOP_LEVEL_KEY_PATTERN = [=[\v\C(^|^\s*\{.*)["']?<(]=] .. TOP_LEVEL_KEY_ALTERNATION .. [=[)["']?\s*:]=]

local function may_be_clinker_file(buffer)
  if vim.bo[buffer].filetype == "toml" then
    return vim.fs.basename(vim.api.nvim_buf_get_name(buffer)) == "clinker.toml"
  end
  return vim.bo[buffer].filetype == "cxl"
    or vim.api.nvim_buf_get_name(buffer):match("%.schema%.ya?ml$") ~= nil
    or vim.fn.matchbufline(buffer, "\\S", 1, "$")[1] == nil -- Empty: offer skeletons.
    or #vim.fn.matchbufline(buffer, TOP_LEVEL_KEY_PATTERN, 1, "$") > 0
end

--- Attaches now, or once the text that the user types could be a Clinker file.
function M.resolve_root_directory(buffer, on_root_found)
  local function try_attach()
    if vim.api.nvim_buf_get_name(buffer) == "" or not may_be_clinker_file(buffer) then
      return false
    end
    on_root_found(vim.fs.root(buffer, { "clinker.toml", ".git" }))
    return true
  end

  local augroup = vim.api.nvim_create_augroup("clinker.attach", { clear = false })
  vim.api.nvim_clear_autocmds({ group = augroup, buffer = buffer })
  if not try_attach() then
    local retry_events = { "TextChanged", "TextChangedI", "InsertLeave", "BufWritePost" }
    vim.api.nvim_create_autocmd(retry_events, { group = augroup, buffer = buffer, callback = try_attach })
  end
end

--- A new `clinker.toml` changes a project's root, and a second server would not see the first one's buffers.
function M.can_reuse_client(client, config)
  local function is_under_root(buffer)
    return vim.fs.relpath(config.root_dir, vim.api.nvim_buf_get_name(buffer)) ~= nil
  end
  if client.name ~= config.name or client:is_stopped() then
    return false
  end
  return client.root_dir == config.root_dir
    or (config.root_dir ~= nil and vim.iter(vim.tbl_keys(client.attached_buffers)):any(is_under_root))
end

--- Stores the file kind and the channel that the server reported, and enables the features of a recognized file.
function M.apply_status(status)
  local buffer = vim.uri_to_bufnr(status.uri)
  if not vim.api.nvim_buf_is_loaded(buffer) then
    return
  end
  local convert_null_to_nil = require("clinker.requests").convert_null_to_nil
  if convert_null_to_nil(status.kind) then
    require("clinker.debugging").register_adapter()
  end
  if convert_null_to_nil(status.kind) and not vim.b[buffer].clinker_kind and vim.g.clinker_annotations ~= false then
    require("clinker.lenses").enable_in_buffer(buffer)
    vim.lsp.inlay_hint.enable(true, { bufnr = buffer })
  end
  vim.b[buffer].clinker_kind = convert_null_to_nil(status.kind)
  vim.b[buffer].clinker_channel = convert_null_to_nil(status.channel)
end

return M
