-- Registers `clinker-dap` with nvim-dap, if that is installed, and starts sessions.

local programs = require("clinker.programs")
local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

--- Includes the settings and the selected channel, so that a session sees the same rows as the preview.
local function create_configuration(client, buffer, launch_arguments)
  local settings = client.settings.clinker or {}
  local program = vim.api.nvim_buf_get_name(buffer)
  local function resolve_path(path)
    if path and path ~= "" then
      return vim.fs.abspath(path) == path and path or vim.fs.joinpath(client.root_dir or vim.fs.dirname(program), path)
    end
  end
  return vim.tbl_extend("error", launch_arguments, {
    type = "clinker",
    request = "launch",
    name = launch_arguments.test or "Debug this pipeline",
    program = program,
    channel = vim.b[buffer].clinker_channel,
    env = next(settings.env or {}) and settings.env or nil,
    baseDir = resolve_path(settings.baseDir),
    rulesPath = resolve_path(settings.rulesPath),
    allowAbsolutePaths = vim.tbl_get(client.config, "init_options", "allowAbsolutePaths"),
  })
end

--- Returns nvim-dap's module, or nil if it is not installed. A user's own adapter definition is retained.
function M.register_adapter()
  local is_installed, dap = pcall(require, "dap")
  if not is_installed then
    return nil
  end
  dap.adapters.clinker = dap.adapters.clinker or { type = "executable", command = programs.find_program("clinker-dap") }
  if dap.providers then
    dap.providers.configs.clinker = function(buffer)
      local client = vim.lsp.get_clients({ name = "clinker", bufnr = buffer })[1]
      return client and vim.b[buffer].clinker_kind == "pipeline" and { create_configuration(client, buffer, {}) } or {}
    end
  end
  return dap
end

--- Debugs a pipeline, the test `target.name`, or the test that contains the cursor.
function M.start_session(client, target)
  local dap, buffer = M.register_adapter(), vim.uri_to_bufnr(target.uri)
  if not dap then
    return views.notify("Debugging needs the plugin nvim-dap.", vim.log.levels.WARN)
  elseif vim.bo[buffer].modified then
    return views.notify("The debugger reads saved files. Write this buffer first.", vim.log.levels.WARN)
  elseif target.name or vim.b[buffer].clinker_kind ~= "test" then
    return dap.run(create_configuration(client, buffer, { test = target.name, where = target.where }))
  end
  requests.execute_command(client, "tests", { uri = target.uri }, function(listings)
    local tests = listings[1] and listings[1].tests or {}
    local test = vim.iter(tests):rfind(function(candidate)
      return candidate.range.start.line <= target.position.line
    end) or tests[1]
    dap.run(create_configuration(client, buffer, { test = test and test.name, where = target.where }))
  end)
end

return M
