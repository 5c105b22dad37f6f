"""The packaged extension in code-server, driven through Chromium."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import Error as BrowserError
from playwright.sync_api import TimeoutError as BrowserTimeoutError
from playwright.sync_api import expect, sync_playwright

from tests.editors.helpers import PROJECT_ROOT, WAIT_TIMEOUT_SECONDS, find_node_modules, find_program, wait_until
from tests.support.cursor_fixture import write_files

INSTALLED_SERVER_PATH = str(Path(sys.executable).with_name("clinker-lsp"))
INSTALL_TIMEOUT_MS = 600_000
ATTEMPT_TIMEOUT_MS = 10_000
USER_SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.acceptSuggestionOnCommitCharacter": False,  # Whether the list is open during typing depends on timing.
    "editor.acceptSuggestionOnEnter": "off",
    "editor.cursorBlinking": "solid",
    "editor.hover.enabled": "off",  # A hover under the resting pointer would cover the next click's target.
    "editor.minimap.enabled": False,
    "editor.wordBasedSuggestions": "off",  # It could be mistaken for our completion.
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "git.enabled": False,
    "remote.autoForwardPorts": False,
    "security.workspace.trust.startupPrompt": "never",
    "window.restoreWindows": "preserve",  # Otherwise the file in the URL replaces the restored editors.
    "workbench.hover.delay": 3_600_000,
    "workbench.quickOpen.closeOnFocusLost": False,  # An editor or a panel that finishes loading takes the focus.
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
CODE_SERVER_OPTIONS = (
    *("--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-telemetry", "--disable-update-check"),
    *("--disable-getting-started-override", "--disable-proxy"),
)
BROWSER_OPTIONS = (
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@cache
def build_vsix():
    """Build the .vsix, so that it is never older than the code. `CLINKER_VSIX` names one to use instead."""
    if vsix_path := os.environ.get("CLINKER_VSIX"):
        return Path(vsix_path).resolve()
    extension_directory = find_node_modules("vscode-extension").parent
    subprocess.run([find_program("npm"), "run", "package"], cwd=extension_directory, check=True, capture_output=True)
    return PROJECT_ROOT / "vscode-extension/clinker.vsix"


def reset_user_data(user_data_directory, *, is_trusted):
    """Write the settings for the next window, and remove any engine that an earlier test installed."""
    settings = USER_SETTINGS | {"security.workspace.trust.enabled": not is_trusted}
    write_files(user_data_directory, {"User/settings.json": json.dumps(settings)})
    shutil.rmtree(user_data_directory / "User/globalStorage/clinker-lsp.clinker", ignore_errors=True)


@contextmanager
def start_code_server(user_data_directory, vsix_path):
    """Start code-server and yield its URL. Its PATH has Python, but no `clinker-lsp`."""
    bin_directory = user_data_directory / "bin"
    bin_directory.mkdir()
    (bin_directory / "python3").symlink_to(os.path.realpath(sys.executable))
    # The launcher takes `node` from PATH, and extensions activate only under the one that came with it.
    launcher = find_program("code-server")
    search_path = os.pathsep.join([str(bin_directory), str(launcher.parent), os.defpath])
    environment = os.environ | {"PATH": search_path, "EXTENSIONS_GALLERY": "{}", "SHELL": "/bin/sh"}
    environment["XDG_STATE_HOME"] = str(user_data_directory / "state")
    command = [
        launcher,
        "--config",
        user_data_directory / "config.yaml",
        "--user-data-dir",
        user_data_directory,
        "--extensions-dir",
        user_data_directory / "extensions",
    ]
    subprocess.run([*command, "--install-extension", vsix_path], env=environment, check=True, capture_output=True)
    log_path = user_data_directory / "server.log"
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            [*command, *CODE_SERVER_OPTIONS], env=environment, stdout=log_file, stderr=log_file, start_new_session=True
        )
    try:
        yield wait_until(lambda: re.search(r"listening on (http://[\d.:]+)", log_path.read_text()))[1]
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def open_browser_page():
    expect.set_options(timeout=WAIT_TIMEOUT_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"), args=BROWSER_OPTIONS)
        page = browser.new_page(viewport={"width": 1440, "height": 960})
        page.set_default_timeout(WAIT_TIMEOUT_SECONDS * 1000)
        yield page


def save_screenshot(page, name):
    """Does nothing unless `SCREENSHOT_DIRECTORY` is set."""
    if directory := os.environ.get("SCREENSHOT_DIRECTORY"):
        page.screenshot(path=Path(directory, f"{name}.png"))


def repeat_until_visible(action, locator):
    """Repeat `action` until `locator` is visible, and return `locator`. `action` must be safe to repeat.

    VS Code drops a request if no provider is registered yet or if the diagnostics change meanwhile, and it loses a
    click on a lens that it is redrawing. Nothing in the page shows either.
    """

    def attempt_action():
        with suppress(BrowserTimeoutError):
            action()
            locator.first.wait_for(timeout=ATTEMPT_TIMEOUT_MS)
            return True

    wait_until(lambda: attempt_action() or locator.first.is_visible())
    return locator


class VSCodeDriver:
    """Keys go to whatever has the focus, so each method that moves the focus returns only once it has moved."""

    def __init__(self, page, server_url, workspace_root, file_path):
        self.page = page
        self.error_underlines = page.locator(".squiggly-error")
        self.status_bar = page.locator(".statusbar")
        self.quick_input = page.locator(".quick-input-box input")
        payload = json.dumps([["openFile", f"vscode-remote://{urlsplit(server_url).netloc}{file_path}"]])
        page.goto(f"{server_url}/?{urlencode({'folder': workspace_root, 'payload': payload})}")
        self.attach_to_file_editor(file_path.name)

    def attach_to_file_editor(self, name):
        """Wait until the file `name` is displayed, and make it the one that later calls edit."""
        self.text_editor = self.get_text_editor(name)
        self.text_editor.locator(".view-line").first.wait_for()

    def get_text_editor(self, name_suffix):
        return self.page.locator(f'.editor-instance .monaco-editor[data-uri$="{name_suffix}"]').first

    def focus_text_editor(self):
        text_input = self.text_editor.locator(".native-edit-context, textarea.inputarea").first
        text_input.focus()
        expect(text_input).to_be_focused()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type_text(self, text):
        self.page.keyboard.type(text)

    def run_command(self, title):
        """The palette does not list a command whose `when` clause becomes true later, so it is reopened."""
        item = self.get_quick_pick_item(title)

        def open_palette():
            self.status_bar.focus()  # A webview forwards keys asynchronously.
            self.press_keys("F1")
            self.quick_input.fill(f">{title}", timeout=ATTEMPT_TIMEOUT_MS)

        repeat_until_visible(open_palette, item).click()

    def get_quick_pick_item(self, label):
        """The item whose whole label is `label`."""
        pattern = re.compile(rf"^\s*{re.escape(label)}(…|\.\.\.)?$")
        return self.page.locator(".quick-input-list .label-name", has_text=pattern).filter(visible=True).first

    def pick_item(self, label):
        self.get_quick_pick_item(label).click()

    def answer_prompt(self, title, text):
        expect(self.page.locator(".quick-input-title")).to_contain_text(title)
        self.quick_input.fill(text)
        self.quick_input.press("Enter")

    def open_channel_list(self):
        self.status_bar.get_by_role("button", name="Select the channel").click()

    def trust_workspace(self):
        self.status_bar.get_by_role("button", name="Restricted Mode").click()
        self.page.locator(".workspace-trust-editor").get_by_role("button", name="Trust", exact=True).click()
        expect(self.status_bar).not_to_contain_text("Restricted Mode")
        self.page.locator(".monaco-modal-editor-block").get_by_role("button", name="Close").click()

    def select_match(self, pattern):
        """Select the first match of the regular expression `pattern`, and focus the text."""
        self.focus_text_editor()
        self.press_keys("Control+Home", "Control+f")
        find_widget = self.text_editor.locator(".find-widget.visible")
        regex_toggle = find_widget.get_by_role("checkbox", name="Use Regular Expression")
        if not regex_toggle.is_checked():
            regex_toggle.press("Space")
        expect(regex_toggle).to_be_checked()
        find_input = find_widget.get_by_role("textbox", name="Find")
        find_input.fill("")  # Otherwise the count could be that of the previous pattern.
        expect(find_widget.locator(".matchesCount")).to_have_text("No results")
        find_input.fill(pattern)
        expect(find_widget.locator(".matchesCount")).to_contain_text("1 of")
        find_widget.get_by_role("button", name="Close").click()  # Escape would close a tooltip instead.
        expect(find_widget).to_have_count(0)
        self.focus_text_editor()

    def apply_code_action(self, title):
        item = self.page.locator(".action-widget .monaco-list-row", has_text=title)

        def open_menu():
            self.focus_text_editor()
            self.press_keys("Control+.")

        # A transparent layer blocks the menu until the pointer moves.
        repeat_until_visible(open_menu, item).first.hover(force=True)
        item.first.click()

    def get_suggestion(self, label):
        return self.page.locator(".suggest-widget.visible .monaco-list-row", has_text=label).first

    def accept_suggestion(self, label):
        repeat_until_visible(lambda: self.press_keys("Escape", "Control+Space"), self.get_suggestion(label)).click()

    def rename_symbol(self, new_name):
        rename_input = self.page.locator(".rename-box input")
        self.focus_text_editor()
        repeat_until_visible(lambda: self.press_keys("F2"), rename_input)
        expect(rename_input).to_be_focused()
        rename_input.fill(new_name)
        rename_input.press("Enter")

    def save_file(self):
        tab = self.page.locator(".tab.dirty.active")
        tab.wait_for()
        self.focus_text_editor()
        self.press_keys("Control+s")
        expect(tab).to_have_count(0)

    def reload_window(self):
        with self.page.expect_navigation():
            self.run_command("Developer: Reload Window")

    def save_screenshot(self, name):
        save_screenshot(self.page, name)

    def click_title_button(self, name):
        """Only the active editor group shows its buttons."""
        self.focus_text_editor()
        self.page.locator(".editor-actions").get_by_role("button", name=name).click()

    def expect_text(self, text):
        expect(self.text_editor.locator(".view-lines").first).to_contain_text(text)

    def get_lens(self, title):
        return self.text_editor.locator(".codelens-decoration a", has_text=title).first

    def click_lens(self, title, *, until_visible):
        """Click the lens until the locator `until_visible` is visible, and return that locator."""
        self.focus_text_editor()  # VS Code cancels a scheduled request for lenses when the text loses the focus.
        self.get_lens(title).wait_for()
        return repeat_until_visible(lambda: self.get_lens(title).click(timeout=ATTEMPT_TIMEOUT_MS), until_visible)

    def open_preview(self, lens_title):
        self.click_lens(lens_title, until_visible=self.get_tab("Preview:"))
        return self.get_panel("preview")

    def get_tab(self, title):
        return self.page.get_by_role("tab").filter(has_text=title).first

    def get_notification(self, text):
        return self.page.locator(".notification-toast", has_text=text).first

    def get_panel(self, name):
        """Return the frame of the webview whose script is `name`."""

        def find_frames():
            with suppress(BrowserError):  # A frame was detached during the search.
                return [frame for frame in self.page.frames if frame.locator(f'script[src$="/{name}.js"]').count()]

        return wait_until(find_frames)[0]
