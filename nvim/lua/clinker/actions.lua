-- The actions of commands and lenses. Each takes a client and a target, sends a command, and displays the result.

local preconditions = require("clinker.preconditions")
local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

local EXIT_SUCCESS, EXIT_DEAD_LETTERS, EXIT_INTERRUPTED = 0, 2, 130

local function format_count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

local function show_run_result(result)
  local channel_suffix = type(result.channel) == "string" and (" with the channel " .. result.channel) or ""
  if result.exitCode == EXIT_INTERRUPTED then
    return views.notify("The run was cancelled.")
  elseif result.exitCode ~= EXIT_SUCCESS and result.exitCode ~= EXIT_DEAD_LETTERS then
    return views.notify("The run" .. channel_suffix .. " failed. " .. result.message, vim.log.levels.ERROR)
  end
  local quickfix_items = vim.tbl_map(function(output)
    return { filename = output.path, lnum = 1, text = output.node .. ": " .. format_count(output.rows, "row") }
  end, result.outputs)
  for _, path in ipairs(result.deadLetters > 0 and result.deadLetterPaths or {}) do
    table.insert(quickfix_items, { filename = path, lnum = 1, type = "W", text = "dead letters" })
  end
  views.show_in_quickfix("outputs", quickfix_items)
  local output_summary = "Wrote " .. format_count(#result.outputs, "output") .. channel_suffix .. "."
  if result.exitCode == EXIT_SUCCESS then
    views.notify(output_summary)
  else
    views.notify(output_summary .. " " .. format_count(result.deadLetters, "row") .. " failed.", vim.log.levels.WARN)
  end
end

function M.run_file(client, target)
  if requests.is_pending("run", target.uri) then
    return views.notify("This file is already running. :ClinkerCancel stops it.")
  end
  views.notify("Running… :ClinkerCancel stops it.")
  requests.execute_cancellable(client, "run", target, function(result)
    show_run_result(result)
    preconditions.offer_missing_preconditions(client, result, function(current_client)
      M.run_file(current_client, target)
    end)
  end)
end

function M.cancel_requests()
  views.notify(requests.cancel_requests() and "Cancelled." or "Nothing is running.")
end

function M.dry_run_file(client, target)
  requests.execute_command(client, "dryRun", target, function(result)
    local quickfix_items = vim.tbl_map(function(diagnostic)
      local start_position = diagnostic.range.start
      return {
        filename = diagnostic.path,
        lnum = start_position.line + 1,
        col = start_position.character + 1,
        vcol = 1,
        type = diagnostic.severity:sub(1, 1):upper(),
        text = diagnostic.message,
      }
    end, result.diagnostics)
    views.show_in_quickfix("dry run", quickfix_items)
    if result.ok then
      views.notify("Ready to run.")
    else
      views.notify("Not ready to run: the quickfix list has the errors.", vim.log.levels.WARN)
      preconditions.offer_missing_preconditions(client, result, function(current_client)
        M.dry_run_file(current_client, target)
      end)
    end
  end)
end

function M.explain_plan(client, target)
  requests.execute_command(client, "explain", target, function(result)
    views.show_in_split("plan", result.text)
  end)
end

function M.show_lineage(client, target)
  requests.execute_command(client, "lineage", target, function(result)
    local quickfix_items = {}
    local sections = { { "from", result.upstream }, { "this", { result.origin } }, { "feeds", result.downstream } }
    for _, section in ipairs(sections) do
      local section_label, lineage_entries = unpack(section)
      for _, lineage_entry in ipairs(lineage_entries) do
        local quickfix_item = vim.lsp.util.locations_to_items({ lineage_entry }, client.offset_encoding)[1]
        quickfix_item.text = ("%-5s  %s.%s"):format(section_label, lineage_entry.node, lineage_entry.column)
        table.insert(quickfix_items, quickfix_item)
      end
    end
    views.show_in_quickfix("lineage of " .. result.origin.column, quickfix_items)
  end)
end

return M
