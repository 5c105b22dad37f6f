if vim.g.loaded_clinker or vim.fn.has("nvim-0.11") == 0 then
  return
end
vim.g.loaded_clinker = true

vim.filetype.add({ extension = { cxl = "cxl" } })
vim.lsp.enable("clinker")

--- Returns the client and the target for the current buffer, or for the previewed file in the preview split.
local function get_client_and_target()
  local client = vim.lsp.get_clients({ name = "clinker", bufnr = 0 })[1]
  if not client then
    return require("clinker.preview").get_client_and_target()
  end
  local cursor = vim.lsp.util.make_position_params(0, client.offset_encoding)
  return client, { uri = cursor.textDocument.uri, position = cursor.position }
end

--- Defines a command that calls `function_name` of the module `clinker.<module_name>`.
--- `parameter_names` lists its optional arguments. A single one takes the rest of the line, including spaces.
local function define_command(command_name, module_name, function_name, description, parameter_names)
  vim.api.nvim_create_user_command(command_name, function(options)
    local client, target = get_client_and_target()
    if not client then
      local message = "The Clinker server is not attached to this buffer. See :checkhealth clinker."
      return require("clinker.views").notify(message, vim.log.levels.WARN)
    end
    for index, parameter_name in ipairs(parameter_names) do
      target[parameter_name] = options.fargs[index] or target[parameter_name]
    end
    require("clinker." .. module_name)[function_name](client, target)
  end, { desc = description, nargs = ({ [0] = 0, "?", "*" })[#parameter_names] })
end

define_command("ClinkerRun", "actions", "run_file", "Run this pipeline", {})
define_command("ClinkerDryRun", "actions", "dry_run_file", "Check this pipeline without running it", {})
define_command("ClinkerExplain", "actions", "explain_plan", "Show this pipeline's plan", { "format" })
define_command("ClinkerChannel", "channels", "select_channel", "Select the channel", { "channel" })
define_command("ClinkerCreateChannel", "channels", "create_channel", "Create a channel for this pipeline", { "name" })
define_command("ClinkerChannelValues", "channels", "show_values", "Show each variable's value in every channel", {})
define_command("ClinkerEnv", "preconditions", "set_variables", "Set the value of a ${NAME}", { "name" })
define_command("ClinkerSecret", "preconditions", "set_secrets", "Set a ${NAME} to a secret value", { "name" })
define_command("ClinkerLineage", "actions", "show_lineage", "List a column's origins and uses", { "node", "column" })
define_command("ClinkerPreview", "preview", "open_preview", "Show the rows of a node", { "node" })
define_command("ClinkerFilter", "preview", "filter_rows", "Preview the rows that meet a CXL condition", { "filter" })
define_command("ClinkerFetchSample", "preview", "fetch_sample", "Fetch a sample of a REST source", { "source" })
define_command("ClinkerProfile", "preview", "show_profiles", "Show the profile of a node's columns", { "node" })
define_command("ClinkerTest", "verification", "run_tests", "Run this file's tests", { "name" })
define_command("ClinkerCreateTest", "verification", "create_test", "Create a test from a previewed row", { "name" })
define_command("ClinkerDiff", "verification", "compare_outputs", "Compare the outputs with another version", { "base" })
define_command("ClinkerTrace", "verification", "trace_rows", "Follow rows through the pipeline", { "where" })
define_command("ClinkerDebug", "debugging", "start_session", "Debug this pipeline or test with nvim-dap", { "where" })

vim.api.nvim_create_user_command("ClinkerNew", function(options)
  require("clinker.programs").create_pipeline(options.fargs[1] or vim.api.nvim_buf_get_name(0))
end, { desc = "Create a pipeline from a data file", nargs = "?", complete = "file" })

vim.api.nvim_create_user_command("ClinkerCancel", function()
  require("clinker.actions").cancel_requests()
end, { desc = "Stop the run, trace or filter" })
