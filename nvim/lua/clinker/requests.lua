-- Sends the server's commands, and tracks the long-running ones so that they can be cancelled.

local views = require("clinker.views")

local M = {}

local INTERNAL_ERROR = vim.lsp.protocol.ErrorCodes.InternalError
local REQUEST_CANCELLED = vim.lsp.protocol.ErrorCodes.RequestCancelled

local cancellable_request_by_command = {}

local function show_error(response_error)
  if response_error.code == INTERNAL_ERROR then
    local message = "Clinker had an unexpected error. The details are in " .. vim.lsp.log.get_filename()
    views.notify(message, vim.log.levels.ERROR)
  elseif response_error.code ~= REQUEST_CANCELLED then
    views.notify(response_error.message, vim.log.levels.ERROR)
  end
end

--- Returns the request id.
function M.execute_command(client, command, target, on_result, on_failure)
  local _, request_id = client:request("workspace/executeCommand", {
    command = "clinker." .. command,
    arguments = { target },
  }, function(response_error, result)
    if response_error then
      return (on_failure or show_error)(response_error)
    end
    on_result(result)
  end, vim.uri_to_bufnr(target.uri))
  return request_id
end

--- Like `execute_command`, for a command that reads the whole input. :ClinkerCancel stops it.
function M.execute_cancellable(client, command, target, ...)
  local request_id = M.execute_command(client, command, target, ...)
  cancellable_request_by_command[command] = { client = client, uri = target.uri, id = request_id }
end

--- Whether the latest request of `command` is for `uri`, and still awaits its response.
function M.is_pending(command, uri)
  local request = cancellable_request_by_command[command]
  local is_current = request ~= nil and request.uri == uri and not request.client:is_stopped()
  return is_current and request.client.requests[request.id] ~= nil
end

--- Cancels the latest request of `command`, or of all commands. Returns whether any was pending.
function M.cancel_requests(command)
  local was_pending = false
  for request_command, request in pairs(cancellable_request_by_command) do
    if (not command or request_command == command) and request.client.requests[request.id] then
      request.client:cancel_request(request.id)
      was_pending = true
    end
  end
  return was_pending
end

--- Converts JSON's null, which is truthy in Lua.
function M.convert_null_to_nil(value)
  if value ~= vim.NIL then
    return value
  end
end

return M
