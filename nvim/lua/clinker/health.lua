-- :checkhealth clinker

local M = {}

local VERSION_TIMEOUT_MS = 20000

local function check_server()
  local server_command = vim.lsp.config.clinker.cmd
  if type(server_command) ~= "table" then
    return vim.health.info("The server is started by a user-defined function")
  elseif vim.fn.executable(server_command[1]) == 0 then
    local hint = "Install it with `uv tool install PATH/TO/clinker-lsp`, or set `cmd`: see :help clinker-settings"
    return vim.health.error(("`%s` is not on PATH"):format(server_command[1]), hint)
  end
  local result = vim.system(vim.list_extend({ unpack(server_command) }, { "--version" })):wait(VERSION_TIMEOUT_MS)
  if result.code == 0 then
    vim.health.ok(("%s at %s"):format(vim.trim(result.stdout), vim.fn.exepath(server_command[1])))
  else
    vim.health.error(("`%s` does not start"):format(server_command[1]), result.stderr)
  end
end

local function check_buffers()
  for _, client in ipairs(vim.lsp.get_clients({ name = "clinker" })) do
    for buffer in pairs(client.attached_buffers) do
      local file_name = vim.fn.fnamemodify(vim.api.nvim_buf_get_name(buffer), ":~:.")
      vim.health.info(("%s: %s"):format(file_name, vim.b[buffer].clinker_kind or "not a Clinker file"))
    end
  end
end

function M.check()
  vim.health.start("clinker")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("Neovim 0.11 or newer is needed")
  end
  check_server()
  check_buffers()
  if vim.treesitter.language.add("cxl") then
    vim.health.ok("The tree-sitter parser for CXL is installed")
  else
    vim.health.info("No tree-sitter parser for CXL, so the server colours it: see :help clinker-treesitter")
  end
end

return M
