-- Displays results in a read-only split, the quickfix list, or a message.

local M = {}

local buffer_by_split_name = {}

function M.notify(message, level)
  vim.notify(message, level or vim.log.levels.INFO, { title = "Clinker" })
end

function M.is_split_open(split_name)
  return buffer_by_split_name[split_name] ~= nil and vim.api.nvim_buf_is_valid(buffer_by_split_name[split_name])
end

function M.is_split_current(split_name)
  return buffer_by_split_name[split_name] == vim.api.nvim_get_current_buf()
end

--- Shows text in the split `split_name`, opening it if necessary, and returns its buffer. The cursor does not move.
function M.show_in_split(split_name, text)
  if not M.is_split_open(split_name) then
    local buffer = vim.api.nvim_create_buf(false, true)
    buffer_by_split_name[split_name] = buffer
    vim.api.nvim_buf_set_name(buffer, "clinker://" .. split_name)
    local height = math.floor(vim.o.lines / 3)
    local window = vim.api.nvim_open_win(buffer, false, { split = "below", height = height, style = "minimal" })
    vim.wo[window].wrap = false
    vim.bo[buffer].bufhidden = "wipe"
    vim.bo[buffer].modeline = false
    vim.bo[buffer].filetype = "clinker-" .. split_name
    vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = buffer, desc = "Close this split" })
  end
  local buffer = buffer_by_split_name[split_name]
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(text, "\n", { trimempty = true }))
  vim.bo[buffer].modifiable = false
  return buffer
end

--- Edits the file `uri` in the current window, or in a new one if the current buffer cannot be replaced.
function M.open_file(uri)
  local buffer = vim.uri_to_bufnr(uri)
  vim.bo[buffer].buflisted = true
  if vim.fn.win_gotoid(vim.fn.bufwinid(buffer)) == 0 then
    local needs_split = vim.bo.buftype ~= "" or (vim.bo.modified and not vim.o.hidden)
    vim.cmd((needs_split and "sbuffer " or "buffer ") .. buffer)
  end
end

--- Fills the quickfix list and shows it. The cursor stays where it is.
function M.show_in_quickfix(title, items)
  local window = vim.api.nvim_get_current_win()
  vim.fn.setqflist({}, " ", { title = "Clinker: " .. title, items = items })
  vim.cmd(#items > 0 and ("botright copen " .. math.min(#items, 10)) or "cclose")
  if vim.api.nvim_win_is_valid(window) then
    vim.api.nvim_set_current_win(window)
  end
end

return M
