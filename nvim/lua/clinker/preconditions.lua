-- Supplies what a run needs besides valid text: values for `${NAME}`, and optional libraries.

local programs = require("clinker.programs")
local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

local START_TIMEOUT_MS = 60000

--- Prompts for each of `target.names`, or for `target.name`. The values last until the client stops.
function M.set_variables(client, target, on_done)
  local names = target.names or { target.name }
  if #names == 0 then
    return views.notify("Give the name of a variable, such as `:ClinkerEnv MONTH`.", vim.log.levels.WARN)
  end
  local function prompt_for_value(index)
    local name = names[index]
    if not name then
      return on_done and on_done()
    end
    local current_value = vim.tbl_get(client.settings, "clinker", "env", name)
    vim.ui.input({ prompt = ("Value of %s: "):format(name), default = current_value }, function(value)
      if value then
        client.settings = vim.tbl_deep_extend("force", client.settings, { clinker = { env = { [name] = value } } })
        client:notify("workspace/didChangeConfiguration", { settings = client.settings })
        prompt_for_value(index + 1)
      end
    end)
  end
  prompt_for_value(1)
end

--- Returns the new client. It has the settings and the buffers of `client`.
local function restart_client(client)
  local buffers = vim.tbl_keys(client.attached_buffers)
  local config = vim.tbl_extend("force", client.config, { settings = client.settings })
  client:stop()
  local client_id = assert(vim.lsp.start(config, { attach = false, reuse_client = config.reuse_client }))
  for _, buffer in ipairs(buffers) do
    vim.lsp.buf_detach_client(buffer, client.id)
    vim.lsp.buf_attach_client(buffer, client_id)
  end
  return assert(vim.lsp.get_client_by_id(client_id))
end

--- Like `set_variables`, with a masked prompt. `on_done` gets the new client.
--- The server masks the values of its own environment, so it is restarted with these.
function M.set_secrets(client, target, on_done)
  local names = target.names or { target.name }
  if #names == 0 then
    return views.notify("Give the name of a variable, such as `:ClinkerSecret TOKEN`.", vim.log.levels.WARN)
  end
  local value_by_name = {}
  for _, name in ipairs(names) do
    local is_answered, value = pcall(vim.fn.inputsecret, ("Secret value of %s: "):format(name)) -- Ctrl-C raises.
    if not is_answered or value == "" then
      return
    end
    value_by_name[name] = value
  end
  local public_values = vim.tbl_get(client.settings, "clinker", "env") or {}
  for name, value in pairs(value_by_name) do
    vim.env[name], public_values[name] = value, nil
  end
  local new_client = restart_client(client)
  local is_started = vim.wait(START_TIMEOUT_MS, function()
    return new_client.initialized or new_client:is_stopped()
  end)
  if on_done and is_started and not new_client:is_stopped() then
    on_done(new_client)
  end
end

--- Offers to supply what `result` of a run or a dry run lists as missing. Then `retry` gets the client to use.
function M.offer_missing_preconditions(client, result, retry)
  local install_command = requests.convert_null_to_nil(result.installCommand)
  local function retry_with_same_client()
    retry(client)
  end
  if #result.missingVariables > 0 then
    local target = { names = result.missingVariables }
    local prompt = "Not set: " .. table.concat(target.names, ", ")
    vim.ui.select({ "Set values", "Set secrets" }, { prompt = prompt }, function(choice)
      if choice == "Set values" then
        M.set_variables(client, target, retry_with_same_client)
      elseif choice then
        M.set_secrets(client, target, retry)
      end
    end)
  elseif install_command then
    local extras_text = table.concat(result.missingExtras, ", ")
    vim.ui.select({ "Install", "Cancel" }, { prompt = ("Install %s from PyPI?"):format(extras_text) }, function(choice)
      if choice == "Install" then
        views.notify(("Installing %s…"):format(extras_text))
        programs.run_program(install_command, nil, retry_with_same_client)
      end
    end)
  end
end

return M
