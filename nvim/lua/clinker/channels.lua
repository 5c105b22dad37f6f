-- Selects, creates and converts channels, and shows each variable's value in all of them.

local requests = require("clinker.requests")
local views = require("clinker.views")

local M = {}

local CREATE_CHANNEL_CHOICE = { label = "Create a channel…" }

--- The files refer to each other, so all of them are saved.
local function save_and_open_overlay(channel_change)
  for _, uri in ipairs(channel_change.changedUris) do
    vim.api.nvim_buf_call(vim.uri_to_bufnr(uri), function()
      if vim.fn.getfsize(vim.fn.expand("%")) == 0 and vim.fn.getline("$") == "" then
        vim.fn.deletebufline("%", "$") -- In a new buffer, the text's final line break adds an empty line.
      end
      vim.cmd("silent update!") -- The buffer may be older than the empty file that the edit created.
    end)
  end
  views.open_file(channel_change.uri)
end

local function store_selection(client, uri, choice)
  requests.execute_command(client, "selectChannel", { uri = uri, channel = choice.channel }, function()
    views.notify("Channel: " .. choice.label)
  end)
end

function M.select_channel(client, target)
  if target.channel then
    local channel = target.channel ~= "none" and target.channel or vim.NIL
    return store_selection(client, target.uri, { channel = channel, label = target.channel })
  end
  requests.execute_command(client, "channels", target, function(channels)
    local choices = { { channel = vim.NIL, label = "none" }, unpack(channels) }
    table.insert(choices, CREATE_CHANNEL_CHOICE)
    local function get_label(choice)
      return choice.label
    end
    vim.ui.select(choices, { prompt = "Channel", format_item = get_label }, function(choice)
      if choice == CREATE_CHANNEL_CHOICE then
        M.create_channel(client, target, function(channel)
          store_selection(client, target.uri, { channel = channel, label = channel })
        end)
      elseif choice then
        store_selection(client, target.uri, choice)
      end
    end)
  end)
end

--- Prompts for a name unless `target` has one. `on_created` gets the channel's id.
function M.create_channel(client, target, on_created)
  local function request_creation(name)
    if name and name ~= "" then
      requests.execute_command(client, "createChannel", { uri = target.uri, name = name }, function(channel_change)
        save_and_open_overlay(channel_change)
        views.notify("Created the channel " .. channel_change.channel .. ".")
        if on_created then
          on_created(channel_change.channel)
        end
      end)
    end
  end
  if target.name then
    return request_creation(target.name)
  end
  vim.ui.input({ prompt = "Name of the new channel: " }, request_creation)
end

function M.convert_channel(client, target)
  requests.execute_command(client, "convertChannel", { uri = target.uri }, save_and_open_overlay)
end

--- While the split is open, writing any buffer refreshes it.
function M.show_values(client, target)
  local augroup = vim.api.nvim_create_augroup("clinker.channels", { clear = true })
  requests.execute_command(client, "channelValues", { uri = target.uri }, function(result)
    views.show_in_split("channels", result.text)
    vim.api.nvim_create_autocmd("BufWritePost", {
      group = augroup,
      once = true,
      callback = function()
        if views.is_split_open("channels") then
          M.show_values(client, target)
        end
      end,
    })
  end)
end

return M
