-- Finds and runs external programs.

local views = require("clinker.views")

local M = {}

--- Prefers the program in the server's directory, since the `clinker` on PATH may be upstream's.
function M.find_program(program_name)
  local server_command = vim.lsp.config.clinker.cmd
  local server_path = type(server_command) == "table" and vim.uv.fs_realpath(vim.fn.exepath(server_command[1]))
  local sibling_path = server_path and vim.fn.exepath(vim.fs.joinpath(vim.fs.dirname(server_path), program_name)) or ""
  return sibling_path ~= "" and sibling_path or program_name
end

--- Calls `on_success` with the standard output. If the program fails, shows its message, or else its output.
--- If it fails and prints a JSON object, `on_error_report` gets that instead.
function M.run_program(command_line, directory, on_success, on_error_report)
  local program_name = vim.fs.basename(command_line[1])
  if vim.fn.executable(command_line[1]) == 0 then
    return views.notify(("`%s` is not on PATH. See :checkhealth clinker."):format(program_name), vim.log.levels.ERROR)
  end
  local function on_exit(result)
    if result.code == 0 then
      return on_success(result.stdout)
    end
    if on_error_report and vim.startswith(result.stdout, "{") then
      return on_error_report(vim.json.decode(result.stdout))
    end
    local message = result.stderr:match("^[Ee]rror: ([^\n]+)%s*$")
    if not message then
      views.show_in_split("log", result.stderr)
    end
    views.notify(message or ("`%s` failed. The split has its output."):format(program_name), vim.log.levels.ERROR)
  end
  local options = { cwd = directory, text = true, env = { PYTHONIOENCODING = "utf-8" } }
  vim.system(command_line, options, vim.schedule_wrap(on_exit))
end

--- Creates a pipeline and its test for a data file, in the working directory if that contains it, and opens it.
function M.create_pipeline(data_path, encoding)
  data_path = vim.fs.normalize(vim.fs.abspath(data_path))
  if vim.fn.filereadable(data_path) == 0 then
    return views.notify("Open a CSV, JSON or XML file, or give its path.", vim.log.levels.WARN)
  end
  local directory = vim.fs.relpath(vim.fn.getcwd(), data_path) and vim.fn.getcwd() or vim.fs.dirname(data_path)
  views.notify("Creating a pipeline…")
  local function open_file(relative_path)
    views.open_file(vim.uri_from_fname(vim.fs.joinpath(directory, relative_path)))
  end
  local function show_error(report)
    views.notify(report.error, vim.log.levels.ERROR)
    if #report.existing_paths > 0 then
      vim.ui.select(report.existing_paths, { prompt = "Open an existing file" }, function(path)
        return path and open_file(path)
      end)
    elseif #report.encodings > 0 then
      local function format_item(choice)
        return ("%s (%s)"):format(choice.name, choice.languages)
      end
      vim.ui.select(report.encodings, { prompt = "Encoding of the file", format_item = format_item }, function(choice)
        return choice and M.create_pipeline(data_path, choice.name)
      end)
    end
  end
  local command_line = { M.find_program("clinker"), "init", "--format", "json", "--from", data_path }
  vim.list_extend(command_line, encoding and { "--encoding", encoding } or {})
  M.run_program(command_line, directory, function(output)
    local report = vim.json.decode(output)
    local pipeline_file_name = report.created_paths[1]
    open_file(pipeline_file_name)
    views.notify(table.concat({ "Created " .. pipeline_file_name .. " and its test.", unpack(report.notes) }, "\n"))
  end, show_error)
end

return M
