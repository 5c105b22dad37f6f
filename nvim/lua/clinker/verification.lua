-- The actions that test a pipeline, compare its outputs and trace its rows.

local preview = require("clinker.preview")
local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

local function create_failure_items(client, uri, test)
  return vim.tbl_map(function(failure)
    local location = { uri = uri, range = failure.range }
    local quickfix_item = vim.lsp.util.locations_to_items({ location }, client.offset_encoding)[1]
    return vim.tbl_extend("force", quickfix_item, { type = "E", text = test.name .. ": " .. failure.message })
  end, #test.failures > 0 and test.failures or { test })
end

local function show_test_results(client, file_results)
  local quickfix_items, passed_count, test_count = {}, 0, 0
  for _, file_result in ipairs(file_results) do
    for _, test in ipairs(file_result.tests) do
      test_count = test_count + 1
      if test.status == "passed" then
        passed_count = passed_count + 1
      else
        vim.list_extend(quickfix_items, create_failure_items(client, file_result.uri, test))
      end
    end
  end
  views.show_in_quickfix("tests", quickfix_items)
  local level = passed_count == test_count and vim.log.levels.INFO or vim.log.levels.ERROR
  views.notify(("%d of %d tests passed."):format(passed_count, test_count), level)
end

--- Runs the tests of a test file, or all tests that target the file. `name` or `names` selects some.
function M.run_tests(client, target)
  local names = target.names or (target.name and { target.name })
  requests.execute_command(client, "tests", { uri = target.uri }, function(test_files)
    local file_results = {}
    local function run_next_file()
      local test_file = test_files[#file_results + 1]
      if not test_file then
        return show_test_results(client, file_results)
      end
      requests.execute_cancellable(client, "test", { uri = test_file.uri, names = names }, function(result)
        table.insert(file_results, result)
        run_next_file()
      end)
    end
    if #test_files == 0 then
      return views.notify("This file has no tests. :ClinkerCreateTest makes one from a previewed row.")
    end
    run_next_file()
  end)
end

function M.compare_outputs(client, target)
  local stops_comparing = target.base == "none"
  local arguments = { uri = target.uri, base = stops_comparing and vim.NIL or target.base }
  requests.execute_command(client, "diff", arguments, function(result)
    if requests.convert_null_to_nil(result.error) then
      views.notify(result.error, vim.log.levels.ERROR)
    elseif stops_comparing then
      views.notify("No longer comparing.")
    else
      views.show_in_split("diff", result.text)
    end
  end)
end

function M.trace_rows(client, target)
  local row_id = not target.where and preview.get_row_id() or nil
  if not (row_id or target.where) then
    return views.notify("Give a CXL condition, or put the cursor on a row of the preview.", vim.log.levels.WARN)
  end
  local arguments = { uri = target.uri, node = target.node, where = target.where, rowId = row_id }
  requests.execute_cancellable(client, "trace", arguments, function(result)
    views.show_in_split("trace", result.text)
  end)
end

function M.create_test(client, target)
  local row_id = preview.get_row_id()
  if not row_id then
    return views.notify("Put the cursor on a row of the preview.", vim.log.levels.WARN)
  end
  local arguments = { uri = target.uri, node = target.node, rowId = row_id, name = target.name }
  requests.execute_cancellable(client, "createTest", arguments, function(created_test)
    local buffer = vim.uri_to_bufnr(created_test.uri)
    if vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) == 0 then
      vim.fn.win_gotoid(vim.fn.bufwinid(vim.uri_to_bufnr(target.uri)))
      vim.cmd("vsplit")
    end
    vim.lsp.util.show_document(created_test, client.offset_encoding, { focus = true })
    vim.cmd("silent update")
    views.notify("Created the test: " .. created_test.name)
  end)
end

return M
