local actions = require("clinker.actions")
local attach = require("clinker.attach")
local channels = require("clinker.channels")
local debugging = require("clinker.debugging")
local lenses = require("clinker.lenses")
local preconditions = require("clinker.preconditions")
local preview = require("clinker.preview")
local verification = require("clinker.verification")

local function create_command_handler(action)
  return function(command, context)
    action(assert(vim.lsp.get_client_by_id(context.client_id)), command.arguments[1])
  end
end

---@type vim.lsp.Config
return {
  cmd = { "clinker-lsp", "--stdio" },
  filetypes = { "yaml", "cxl", "toml" },
  root_dir = attach.resolve_root_directory,
  reuse_client = attach.can_reuse_client,
  init_options = { showsResults = true },
  commands = {
    ["clinker.run"] = create_command_handler(actions.run_file),
    ["clinker.dryRun"] = create_command_handler(actions.dry_run_file),
    ["clinker.explain"] = create_command_handler(actions.explain_plan),
    ["clinker.preview"] = create_command_handler(preview.open_preview),
    ["clinker.selectChannel"] = create_command_handler(channels.select_channel),
    ["clinker.createChannel"] = create_command_handler(channels.create_channel),
    ["clinker.convertChannel"] = create_command_handler(channels.convert_channel),
    ["clinker.channelValues"] = create_command_handler(channels.show_values),
    ["clinker.setVariables"] = create_command_handler(preconditions.set_variables),
    ["editor.action.triggerSuggest"] = vim.schedule_wrap(function()
      vim.lsp.completion.get()
    end),
    ["clinker.test"] = create_command_handler(verification.run_tests),
    ["clinker.debugTest"] = create_command_handler(debugging.start_session),
  },
  handlers = {
    ["clinker/status"] = function(_, status)
      attach.apply_status(status)
    end,
    ["clinker/previewChanged"] = function(_, change)
      lenses.refresh_buffer(vim.uri_to_bufnr(change.uri))
      preview.refresh_preview(change.uri)
    end,
    ["clinker/testResults"] = function() end, -- The failures also arrive as diagnostics.
    ["workspace/codeLens/refresh"] = lenses.on_refresh_request,
  },
}
