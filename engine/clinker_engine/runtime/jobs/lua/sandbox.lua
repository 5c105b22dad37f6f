-- Builds the environment of a job's Lua. It exposes nothing that can access files, processes or Python.
local function_names, member_names_by_library, host, timeout_seconds = ...

local NULL = setmetatable({}, { __name = "null", __metatable = false, __tostring = function() return "null" end })
local ARRAY_METATABLE = { __name = "array" }
local event, current_action_state = {}, {}
local is_running, is_loading_file, start_time, has_timed_out = false, false, nil, false

-- The globals that loaded files define. They persist for the whole run.
local globals = {}
local built_in = { NULL = NULL }

string.dump = nil
for _, name in ipairs(function_names) do built_in[name] = _G[name] end
for name, member_names in pairs(member_names_by_library) do
  built_in[name] = {}
  for _, member_name in ipairs(member_names) do built_in[name][member_name] = _G[name][member_name] end
end

local function check_pcall_result(ok, ...)
  if has_timed_out then error("out of time", 0) end
  if not ok and type(...) == "userdata" then return false, "a helper failed" end
  return ok, ...
end
function built_in.pcall(...) return check_pcall_result(pcall(...)) end

function built_in.setmetatable(value, metatable)
  -- A finalizer runs where the timeout cannot interrupt it.
  if type(metatable) == "table" and rawget(metatable, "__gc") ~= nil then error("`__gc` is not available", 2) end
  return setmetatable(value, metatable)
end

local function is_null(value) return value == nil or value == NULL end
local function is_truthy(value) return value and value ~= NULL end
local function require_text(value, helper_name)
  if type(value) ~= "string" and type(value) ~= "number" then error("`" .. helper_name .. "` takes text", 3) end
  return tostring(value)
end

-- Wraps an arithmetic operator so that an integer result beyond 64 bits becomes a float instead of wrapping around.
local math_type = math.type
local function create_checked_operator(apply_operator)
  return function(left, right, left_name, right_name)
    local left_type, right_type = math_type(left), math_type(right)
    if left_type == "integer" and right_type == "integer" then
      local result, float_result = apply_operator(left, right), apply_operator(left + 0.0, right)
      local wraparound_error = float_result - result
      return (wraparound_error > 2 ^ 62 or wraparound_error < -2 ^ 62) and float_result or result
    end
    if left_type and right_type then return apply_operator(left, right) end
    local ok, result = pcall(apply_operator, left, right)
    if ok then return result end
    if type(result) ~= "string" then error(result, 0) end
    -- Lua's message names the local `left` or `right`, which is replaced by the name of the field.
    error(result:gsub(" %(local '(%a+)'%)", function(operand_name)
      local field_name = operand_name == "left" and left_name or right_name
      return field_name == "" and "" or " (field '" .. field_name .. "')"
    end), 0)
  end
end
local add = create_checked_operator(function(left, right) return left + right end)
local subtract = create_checked_operator(function(left, right) return left - right end)
local multiply = create_checked_operator(function(left, right) return left * right end)

built_in.is_null = is_null
function built_in.json(value) return value end
function built_in.rand(maximum) return math.random(maximum) end
function built_in.pick_random(...) return (select(math.random(select("#", ...)), ...)) end
function built_in.sec_ms() return host.get_unix_time_ms() end
function built_in.sec_s() return host.get_unix_time_ms() // 1000 end
function built_in.md5(value) return host.md5(require_text(value, "md5")) end
function built_in.uuid() return host.uuid() end

function built_in.cidr(address, ...)
  for _, network in ipairs({ ... }) do
    if host.in_network(require_text(address, "cidr"), require_text(network, "cidr")) then return true end
  end
  return false
end

function built_in.count()
  current_action_state.count = (current_action_state.count or 0) + 1
  return current_action_state.count
end

local total_by_name = {}
function built_in.sum(name, value, keep_running)
  local total = add(total_by_name[name] or 0, value, "", "")
  total_by_name[name] = keep_running ~= false and total or nil
  return total
end

function built_in.round(value, decimal_places)
  if math.type(value) == "integer" and (decimal_places or 0) >= 0 then return value end
  local scale = 10 ^ (decimal_places or 0)
  local integer_part, fraction = math.modf(value * scale)
  local rounded = integer_part + (fraction >= 0.5 and 1 or fraction <= -0.5 and -1 or 0)
  if scale > 1 then return rounded / scale end
  -- A whole number is an integer, so that `..` does not append ".0". A scale below 1 is inexact, and its inverse is not.
  rounded = rounded * 10 ^ -(decimal_places or 0)
  return math.tointeger(rounded) or rounded
end

function built_in.condn(...)
  local arguments = table.pack(...)
  for index = 1, arguments.n - 1, 2 do
    if is_truthy(arguments[index]) then return arguments[index + 1] end
  end
  if arguments.n % 2 == 1 then return arguments[arguments.n] end
end
built_in.cond = built_in.condn

function built_in.array(...)
  local items = { ... }
  for index = 1, select("#", ...) do
    if items[index] == nil then items[index] = NULL end
  end
  return setmetatable(items, ARRAY_METATABLE)
end

function built_in.map(...)
  local arguments, result = table.pack(...), {}
  for index = 1, arguments.n, 2 do result[arguments[index]] = arguments[index + 1] end
  return result
end

function built_in.len(value)
  if is_null(value) then return 0 end
  if type(value) == "string" then return utf8.len(value) or #value end
  local entry_count = 0
  for _ in pairs(value) do entry_count = entry_count + 1 end
  return entry_count
end

-- A name that is called is looked up here, so a field `count` does not shadow `count()`.
local callable_by_name = setmetatable({}, {
  __index = function(_, name) return globals[name] or built_in[name] end,
})

local environment = setmetatable({}, {
  __index = function(_, name)
    if name == "_E" then return event end
    local value = event[name]
    if value == nil then value = globals[name] end
    if value == nil and is_loading_file then value = built_in[name] end
    return value
  end,
  __newindex = function(_, name, value)
    if is_loading_file or type(value) == "function" or (globals[name] ~= nil and event[name] == nil) then
      globals[name] = value
    else
      event[name] = value
    end
  end,
})

local function check_timeout()
  if not is_running then return end
  start_time = start_time or os.clock()
  has_timed_out = os.clock() - start_time > timeout_seconds
  if has_timed_out then error("out of time", 0) end
end

-- Returns "done" and the result, or "failed" and the reason, or "expired".
local function call_chunk(chunk, current_event, action_state, is_file)
  event, current_action_state, is_loading_file, start_time, is_running = current_event, action_state, is_file, nil, true
  local ok, result = pcall(chunk, callable_by_name, add, subtract, multiply)
  is_running = false
  if has_timed_out then return "expired", nil end
  if ok then return "done", result end
  return "failed", type(result) == "table" and "a table was raised as an error" or result
end

math.randomseed(host.get_unix_time_ms())
debug.sethook(check_timeout, "", 100000)

return {
  NULL = NULL,
  call = call_chunk,
  compile = function(source) return (assert(load(source, "=", "t", environment))) end,
  mark_array = function(items) return setmetatable(items, ARRAY_METATABLE) end,
  get_table_marker = function(value)
    return rawequal(value, NULL) and "null" or getmetatable(value) == ARRAY_METATABLE and "array"
  end,
}
