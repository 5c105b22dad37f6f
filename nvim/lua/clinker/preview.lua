-- The preview split, which follows edits: its filter, its diff marks, its profiles, and the row under the cursor.

local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

local HISTOGRAM_BAR_WIDTH = 20
local HIGHLIGHT_BY_ROW_STATUS = { added = "DiffAdd", changed = "DiffChange" }
local extmark_namespace = vim.api.nvim_create_namespace("clinker.preview")

local active_preview

--- Returns the number of the line above the first row.
local function find_separator_line_number(lines)
  for line_number, line in ipairs(lines) do
    if vim.startswith(line, "─") then
      return line_number
    end
  end
end

local function format_previous_cells(result, previous_cells)
  local descriptions = {}
  for _, column in ipairs(result.columns) do
    if previous_cells[column.name] ~= nil then
      local text = requests.convert_null_to_nil(previous_cells[column.name]) or "∅"
      table.insert(descriptions, vim.fn.strtrans(column.name .. " was " .. text))
    end
  end
  return table.concat(descriptions, ", ")
end

local function mark_differences(buffer, result)
  vim.api.nvim_buf_clear_namespace(buffer, extmark_namespace, 0, -1)
  local diff = result and requests.convert_null_to_nil(result.diff)
  local separator_line_number = diff and find_separator_line_number(vim.api.nvim_buf_get_lines(buffer, 0, -1, false))
  for index, row in ipairs(separator_line_number and diff.rows or {}) do
    if HIGHLIGHT_BY_ROW_STATUS[row.status] then
      vim.api.nvim_buf_set_extmark(buffer, extmark_namespace, separator_line_number + index - 1, 0, {
        line_hl_group = HIGHLIGHT_BY_ROW_STATUS[row.status],
        virt_text = { { row.status == "added" and "added" or format_previous_cells(result, row.previous), "Comment" } },
      })
    end
  end
end

--- A node was renamed if the choices have the same length as before, and a new name at the node's index.
local function find_new_node_name(previous_choices, result)
  if vim.list_contains(result.choices, result.node) or #previous_choices ~= #result.choices then
    return nil
  end
  local candidate_name = result.choices[vim.fn.index(previous_choices, result.node) + 1]
  return candidate_name and not vim.list_contains(previous_choices, candidate_name) and candidate_name or nil
end

local function load_preview(preview, may_open_split)
  preview.latest_request_number = (preview.latest_request_number or 0) + 1
  local request_number = preview.latest_request_number
  local function show_result(text, result)
    local is_outdated = active_preview ~= preview or preview.latest_request_number ~= request_number
    if is_outdated or not (may_open_split or views.is_split_open("preview")) then
      return
    end
    preview.result = result
    local buffer = views.show_in_split("preview", text)
    mark_differences(buffer, result)
    vim.keymap.set("n", "s", M.cycle_sort, { buffer = buffer, desc = "Sort the whole sample by this column" })
    vim.keymap.set("n", "<CR>", "<Cmd>ClinkerTrace<CR>", { buffer = buffer, desc = "Trace this row" })
  end
  if preview.client:is_stopped() then -- The server was restarted.
    local buffer = vim.uri_to_bufnr(preview.target.uri)
    preview.client = vim.lsp.get_clients({ name = "clinker", bufnr = buffer })[1] or preview.client
  end
  -- A filter scans the whole input, so a scan for outdated text is cancelled.
  requests.cancel_requests("preview")
  local execute_command = preview.target.filter and requests.execute_cancellable or requests.execute_command
  execute_command(preview.client, "preview", preview.target, function(result)
    local new_node_name = find_new_node_name(preview.last_valid_choices or {}, result)
    if new_node_name then
      preview.target.node = new_node_name
      return load_preview(preview, may_open_split)
    elseif vim.list_contains(result.choices, result.node) then
      preview.last_valid_choices = result.choices
    end
    -- The cursor chose the node. Later requests use its name, since edits may move it.
    preview.target = vim.tbl_extend("force", preview.target, { node = result.node, refresh = true })
    preview.target.position = nil
    local fetch_hints = vim.tbl_map(function(sample_offer)
      local hint = (":ClinkerFetchSample %s fetches a sample from %s."):format(sample_offer.node, sample_offer.host)
      return vim.fn.strtrans(hint)
    end, result.sampleOffers)
    show_result(table.concat({ result.text, unpack(fetch_hints) }, "\n\n"), result)
  end, function(response_error)
    show_result(response_error.message)
  end)
end

function M.open_preview(client, target)
  active_preview = { client = client, target = target }
  load_preview(active_preview, true)
end

--- Sorts by the column under the cursor: ascending, then descending, then not at all.
function M.cycle_sort()
  local _, separator_count = vim.api.nvim_get_current_line():sub(1, vim.fn.col(".") - 1):gsub("│", "")
  local column = active_preview.result and active_preview.result.columns[separator_count + 1]
  if not column then
    return
  end
  local sort = active_preview.target.sort
  local is_sorted = sort ~= nil and sort.column == column.name
  active_preview.target.sort = not (is_sorted and sort.descending) and { column = column.name, descending = is_sorted }
    or nil
  load_preview(active_preview, false)
end

--- The server prompts for confirmation, and reports the result. The previewed node need not be the REST source.
function M.fetch_sample(client, target)
  requests.execute_cancellable(client, "fetchSample", { uri = target.uri, node = target.source }, function() end)
end

function M.refresh_preview(uri)
  if views.is_split_open("preview") and vim.uri_to_bufnr(uri) == vim.uri_to_bufnr(active_preview.target.uri) then
    load_preview(active_preview, false)
  end
end

--- Returns the client and the target of the preview, if the cursor is in its split.
function M.get_client_and_target()
  if views.is_split_current("preview") then
    return active_preview.client, { uri = active_preview.target.uri, node = active_preview.target.node }
  end
end

--- Returns the id of the row under the cursor, if that is in the preview split.
function M.get_row_id()
  local result = views.is_split_current("preview") and active_preview.result
  if not result then
    return nil
  end
  local lines = vim.api.nvim_buf_get_lines(0, 0, vim.fn.line("."), false)
  local separator_line_number = find_separator_line_number(lines)
  if separator_line_number then
    return result.rowIds[#lines - separator_line_number]
  end
  local failure_lines = vim.tbl_filter(function(line)
    return vim.startswith(line, "✕")
  end, lines)
  local failure = vim.startswith(lines[#lines], "✕") and result.errors[#failure_lines]
  return failure and requests.convert_null_to_nil(failure.rowId) or nil
end

--- Uses the node of the open preview, if that is of the same file.
local function add_previewed_node(target)
  local is_same_file = views.is_split_open("preview") and active_preview.target.uri == target.uri
  return vim.tbl_extend("keep", target, { node = is_same_file and active_preview.target.node or nil })
end

function M.filter_rows(client, target)
  M.open_preview(client, add_previewed_node(target))
end

local function format_profile(column)
  local profile = column.profile
  local lines = { ("%s (%s): %d distinct, %d null"):format(column.name, column.type, profile.distinct, profile.nulls) }
  if requests.convert_null_to_nil(profile.min) then
    lines[1] = ("%s, from %s to %s"):format(lines[1], profile.min, profile.max)
  end
  local max_count = vim.iter(profile.histogram):fold(1, function(maximum, bin)
    return math.max(maximum, bin.count)
  end)
  for _, bin in ipairs(profile.histogram) do
    local bar_width = math.ceil(HISTOGRAM_BAR_WIDTH * bin.count / max_count)
    local bar = ("█"):rep(bar_width) .. (" "):rep(HISTOGRAM_BAR_WIDTH - bar_width)
    table.insert(lines, ("  %s %6d  %s"):format(bar, bin.count, bin.label))
  end
  return table.concat(vim.tbl_map(vim.fn.strtrans, lines), "\n")
end

function M.show_profiles(client, target)
  requests.execute_command(client, "preview", add_previewed_node(target), function(result)
    local sections = { result.node .. ": " .. result.summary }
    for _, column in ipairs(result.columns) do
      if requests.convert_null_to_nil(column.profile) then
        table.insert(sections, format_profile(column))
      end
    end
    views.show_in_split("profile", table.concat(sections, "\n\n"))
  end)
end

return M
