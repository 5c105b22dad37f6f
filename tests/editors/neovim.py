"""A real Neovim with the plugin on its runtime path, driven by keys."""

import os
import re
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pynvim

from tests.editors.helpers import PROJECT_ROOT, find_program, wait_until

# Headless, a message would wait for a key, so messages are collected instead.
SETUP_LUA = """
messages = {}
vim.notify = function(message) table.insert(messages, message) end
vim.o.completeopt = "menuone,noselect"
vim.o.more = false
vim.api.nvim_create_autocmd("LspAttach", {
  callback = function(event) vim.lsp.completion.enable(true, event.data.client_id, event.buf) end,
})
"""
# Neovim logs an error when it cancels a request that has just been answered, and for one that an edit has outdated.
HARMLESS_LOG_ENTRY_PATTERN = re.compile("whilst attempting to cancel|code = -32801")
UNDERLINED_TEXT_LUA = """
return vim.tbl_map(function(diagnostic)
  return vim.api.nvim_buf_get_text(0, diagnostic.lnum, diagnostic.col, diagnostic.end_lnum, diagnostic.end_col, {})[1]
end, vim.diagnostic.get(0, { severity = ... }))
"""
LENS_TITLES_LUA = """
local lenses = vim.lsp.codelens.get(vim.lsp.codelens.enable and { bufnr = 0 } or 0)
return vim.tbl_map(function(item) return (item.lens or item).command.title end, lenses)
"""
SET_MENU_CHOICE_LUA = """
local label = ...
vim.ui.select = function(items, options, on_choice)
  local format_item = options.format_item or tostring
  on_choice(vim.iter(items):find(function(item) return format_item(item):find(label, 1, true) end))
end
"""


@contextmanager
def start_neovim(state_directory, *runtime_paths):
    """Start Neovim. On exit, assert that neither the client nor the server logged an error."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    runtime_path = ",".join(map(str, (PROJECT_ROOT / "nvim", *runtime_paths)))
    setup_command = (
        f"let $PATH = '{search_path}' | let $XDG_STATE_HOME = "
        f"'{state_directory}' | let &runtimepath .= ',{runtime_path}'"
    )
    command = [str(find_program("nvim")), "--clean", "-n", "--headless", "--embed", "--cmd", setup_command]
    editor = NeovimDriver(pynvim.attach("child", argv=command))
    try:
        editor.run_lua(SETUP_LUA)
        yield editor
        assert editor.nvim.vvars["errmsg"] == ""
        log_path = Path(editor.run_lua("return vim.lsp.log.get_filename()"))
        log_lines = log_path.read_text().splitlines() if log_path.exists() else []
        assert [
            line for line in log_lines if "[ERROR]" in line and not HARMLESS_LOG_ENTRY_PATTERN.search(line)
        ] == [], log_lines
    finally:
        with suppress(EOFError, OSError):
            editor.nvim.input("<C-\\><C-n>")
            editor.nvim.command("qall!")
        editor.nvim.close()


class NeovimDriver:
    def __init__(self, nvim):
        self.nvim = nvim
        self.run_lua = nvim.exec_lua

    def open_file(self, path):
        self.nvim.command(f"edit {self.nvim.funcs.fnameescape(str(path))}")

    def open_clinker_file(self, path):
        self.open_file(path)
        return wait_until(lambda: self.nvim.current.buffer.vars.get("clinker_kind"))

    def type_keys(self, keys):
        self.nvim.input(keys)

    def move_cursor_to(self, text):
        r"""Move the cursor to the start of `text`, or to a `\\zs` inside it."""
        self.type_keys(f"<Esc>gg0/\\V{text}<CR>")

    def set_menu_choice(self, label):
        """Make later menus choose the item that contains `label`."""
        self.run_lua(SET_MENU_CHOICE_LUA, label)

    def set_prompt_answer(self, text):
        """Make later prompts answer with `text`."""
        self.run_lua("local text = ...; vim.ui.input = function(_, on_confirm) on_confirm(text) end", text)

    def accept_completion(self, label_text):
        """Request completions in insert mode, accept `label_text`, and return all labels."""
        self.type_keys("<C-x><C-o>")
        labels = wait_until(self.get_completion_labels, lambda labels: label_text in labels)
        self.type_keys("<C-n>" * (labels.index(label_text) + 1) + "<C-y>")
        return labels

    def get_completion_labels(self):
        return [item["abbr"] or item["word"] for item in self.nvim.funcs.complete_info(["items"])["items"]]

    def get_text(self):
        return "\n".join(self.nvim.current.buffer[:]) + "\n"

    def get_unsaved_paths(self):
        return [
            buffer["name"] for buffer in self.nvim.funcs.getbufinfo({"bufmodified": 1}) if "://" not in buffer["name"]
        ]

    def get_underlined_texts(self, severity="ERROR"):
        return sorted(self.run_lua(UNDERLINED_TEXT_LUA, severity))

    def get_lens_titles(self):
        return self.run_lua(LENS_TITLES_LUA)

    def get_messages(self):
        return "\n".join(self.run_lua("return messages"))

    def get_output_window_text(self, name):
        return "\n".join(self.nvim.funcs.getbufline(f"clinker://{name}", 1, "$"))

    def focus_output_window(self, name):
        self.nvim.funcs.win_gotoid(self.nvim.funcs.bufwinid(f"clinker://{name}"))

    def get_output_window_annotations(self, name):
        """The virtual text at the end of each annotated line."""
        marks = self.nvim.api.buf_get_extmarks(self.nvim.funcs.bufnr(f"clinker://{name}"), -1, 0, -1, {"details": True})
        return [details["virt_text"][0][0] for *_, details in marks if details.get("virt_text")]

    def get_quickfix_texts(self):
        return [item["text"] for item in self.nvim.funcs.getqflist()]

    def is_attached(self):
        return self.run_lua("return #vim.lsp.get_clients({ name = 'clinker', bufnr = 0 }) > 0")
