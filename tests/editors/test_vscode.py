import json
import os
import re
import shutil
import signal
from contextlib import suppress

from playwright.sync_api import expect

from tests.editors.helpers import (
    EXPECTED_OUTPUTS,
    PROJECT_ROOT,
    commit_all,
    create_docx_job_and_server_without_docx,
    read_outputs,
    wait_until,
    write_executable,
)
from tests.editors.vscode import INSTALL_TIMEOUT_MS, INSTALLED_SERVER_PATH, repeat_until_visible
from tests.editors.walkthrough import (
    CHANNEL_VALUES_PATTERN,
    EMIT_IS_BULK_STATEMENT,
    check_finished_project,
    write_data_file,
)
from tests.support.cursor_fixture import write_files

HTML_SCRIPT_ELEMENT = "<script>document.body.remove()</script>"


def read_server_process_ids(project_directory):
    log_path = project_directory / "started"
    return [int(process_id) for process_id in log_path.read_text().split()] if log_path.exists() else []


def test_walkthrough_from_a_csv_file_to_a_tested_pipeline_with_a_channel(open_editor, tmp_path):
    """It starts with only the bundled server."""
    data_path = write_data_file(tmp_path)
    editor = open_editor(data_path)
    menu_item = editor.page.get_by_role("menuitem", name="New Pipeline from This File")
    explorer_item = editor.page.get_by_role("treeitem", name="orders.csv")

    def open_context_menu():
        editor.press_keys("Escape")
        explorer_item.click(button="right")

    # A context menu ignores the pointer for a moment after it opens, so the item is chosen by key.
    repeat_until_visible(open_context_menu, menu_item).hover()
    menu_item.press("Enter")
    editor.get_notification("needs the Clinker engine").get_by_role("button", name="Install").click()
    editor.get_tab("orders.yaml").wait_for(timeout=INSTALL_TIMEOUT_MS)
    editor.attach_to_file_editor("orders.yaml")
    editor.get_lens("3 read").wait_for()
    editor.save_screenshot("new-pipeline")

    editor.select_match("emit unit_price.*")
    editor.press_keys("End", "Enter")
    editor.type_text(EMIT_IS_BULK_STATEMENT)
    editor.select_match("(?<=>= )10")
    editor.apply_code_action("Extract to `$vars.quantity_limit`")
    editor.expect_text("$vars.quantity_limit")
    editor.save_file()

    editor.select_match("^pipeline:")
    editor.apply_code_action("Create a channel file")
    editor.answer_prompt("Name of the new channel", "acme")
    editor.attach_to_file_editor("orders.channel.yaml")
    editor.select_match("(?<=default: )10")
    editor.type_text("3")
    editor.save_file()
    expect(editor.click_lens("Values by channel", until_visible=editor.get_text_editor(".channels"))).to_contain_text(
        CHANNEL_VALUES_PATTERN
    )
    editor.save_screenshot("channel-values")

    editor.get_tab("orders.yaml").click()
    editor.attach_to_file_editor("orders.yaml")
    editor.open_channel_list()
    editor.pick_item("acme")
    expect(editor.status_bar).to_contain_text("acme")

    editor.reload_window()
    editor.get_tab("orders.yaml").click()
    editor.attach_to_file_editor("orders.yaml")
    expect(editor.status_bar).to_contain_text("acme")
    editor.run_command("Clinker: Run")
    expect(editor.get_notification("Wrote")).to_contain_text("orders.csv (3 rows) with the channel acme")
    editor.run_command("Clinker: Run Tests")
    editor.run_command("Testing: Focus on Test Explorer View")
    editor.page.get_by_role("treeitem", name=re.compile(r"orders.test.yaml.*Passed")).wait_for()
    editor.save_screenshot("finished")
    check_finished_project(data_path.parent)


def test_without_python_a_message_says_what_to_do(open_editor, project_directory):
    editor = open_editor(project_directory / "pipeline.yaml", pythonPath="no-such-python")
    expect(editor.get_notification("needs Python 3.15 or newer")).to_contain_text("Open the Setting")


def test_the_bundled_server_fixes_mistakes_and_offers_the_engine(open_editor, project_directory):
    editor = open_editor(project_directory / "pipeline.yaml")

    editor.select_match("(?<=input: )customers")
    editor.type_text("custmers")
    expect(editor.error_underlines).to_have_count(1)
    editor.apply_code_action("Change to `customers`")
    editor.expect_text("input: customers")
    expect(editor.error_underlines).to_have_count(0)

    editor.select_match("gold_threshold(?= then)")
    editor.press_keys("Delete")
    editor.accept_suggestion("gold_threshold")
    editor.expect_text("$vars.gold_threshold then")

    editor.select_match("(?<=emit )tier")
    for name in ("level", "tier"):
        editor.rename_symbol(name)
        editor.expect_text(f"gold: {name} ==")

    editor.select_match("(?<=path: )data.*")
    editor.press_keys("Delete")
    editor.accept_suggestion("data/")
    editor.get_suggestion("customers.csv").click()
    editor.expect_text("path: data/customers.csv")

    editor.apply_code_action("Install the engine, to write the schema")
    editor.get_notification("Installing the Clinker engine").get_by_role("button", name="Cancel").click()
    editor.click_title_button("Show Graph")
    expect(editor.get_panel("graph").locator("body")).to_contain_text("Install the Engine")


def test_a_run_is_previewed_graphed_and_repeated_with_a_channel(open_editor, project_directory):
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    expect(editor.click_lens("▶ Run", until_visible=editor.get_notification("Wrote"))).to_contain_text(
        "gold.csv (3 rows)"
    )
    assert read_outputs(project_directory) == EXPECTED_OUTPUTS

    with (project_directory / "data/customers.csv").open("a") as csv_file:
        csv_file.write(f"Ines Duarte,active,n/a\n{HTML_SCRIPT_ELEMENT},active,6000\n")
    preview = editor.open_preview("10 in, 7 out, 1 failed")
    expect(preview.get_by_role("cell", name=HTML_SCRIPT_ELEMENT)).to_have_text(HTML_SCRIPT_ELEMENT)
    expect(preview.locator("thead th", has_text="new")).to_have_text(["valueintnew", "tierstringnew"])
    expect(preview.locator(".failed")).to_contain_text("customers.csv:10")
    assert "default-src 'none'" in preview.locator("meta[http-equiv]").get_attribute("content")

    editor.click_title_button("Show Graph")
    graph = editor.get_panel("graph")
    expect(graph.locator(".port")).to_have_text(["gold3", "standard4"])
    graph.get_by_role("button", name="tier_summary").click()
    expect(editor.page.locator(".breadcrumbs-control").first).to_contain_text("tier_summary")
    graph.get_by_role("button", name="total_value").click()
    expect(graph.locator(".node.highlighted .caption")).to_have_text(
        ["lifetime_value", "value", "total_value", "total_value"]
    )

    editor.open_channel_list()
    editor.pick_item("generous/pipeline.channel.yaml")
    expect(editor.status_bar).to_contain_text("generous")
    expect(graph.locator(".port")).to_have_text(["gold6", "standard1"])
    expect(preview.get_by_role("row").filter(has_text="Grace Tembo")).to_contain_text("gold")

    editor.run_command("Clinker: Run")
    editor.get_notification("1 row failed").get_by_role("link", name="errors.csv").click()
    expect(editor.get_text_editor("errors.csv")).to_contain_text("Ines")
    assert "Grace Tembo" in read_outputs(project_directory)["gold.csv"]


def test_an_untrusted_workspace_is_checked_but_runs_nothing(open_editor, project_directory):
    server_path = write_executable(project_directory / "server", f"echo $$ >> {project_directory}/started")
    editor = open_editor(
        project_directory / "pipeline.yaml", is_trusted=False, serverPath=server_path, pythonPath=server_path
    )
    editor.click_lens("Run", until_visible=editor.get_notification("only in a trusted workspace"))
    editor.click_lens("Dry run", until_visible=editor.get_notification("pipeline.yaml is ready to run"))
    expect(editor.page.locator(".codelens-decoration")).to_have_count(1)
    assert not read_server_process_ids(project_directory) and not (project_directory / "output").exists()

    editor.trust_workspace()
    wait_until(lambda: read_server_process_ids(project_directory))


def test_a_server_that_crashes_gets_a_message_that_says_what_to_do(open_editor, project_directory):
    server_path = write_executable(project_directory / "server", "exit 3")
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=server_path)
    expect(editor.get_notification("did not start")).to_contain_text("Show the Log")

    write_executable(
        project_directory / "server", f"echo $$ >> {project_directory}/started; exec {INSTALLED_SERVER_PATH}"
    )
    editor.run_command("Clinker: Restart the Server")
    editor.get_lens("8 read").wait_for()

    def kill_server():
        with suppress(ProcessLookupError):
            os.kill(read_server_process_ids(project_directory)[-1], signal.SIGKILL)

    expect(repeat_until_visible(kill_server, editor.get_notification("keeps stopping"))).to_contain_text("Show the Log")
    assert len(read_server_process_ids(project_directory)) > 1


def test_explain_shows_the_plan_and_the_check_task_reports_closed_files(open_editor, project_directory):
    text = (project_directory / "pipeline.yaml").read_text(encoding="utf-8")
    write_files(project_directory, {"closed.yaml": text.replace("sum(value)", "sum(valeu)")})
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    expect(editor.click_lens("Explain", until_visible=editor.get_text_editor(".plan"))).to_contain_text(
        "customer_tiers"
    )

    editor.run_command("Tasks: Run Build Task")
    editor.pick_item("clinker: check")
    expect(editor.status_bar.get_by_role("button", name="Errors: 1")).to_be_visible()
    editor.run_command("Problems: Focus on Problems View")
    expect(editor.page.locator(".markers-panel")).to_contain_text("closed.yaml")


def test_a_graph_of_200_nodes_follows_the_text_and_the_keyboard(open_editor, project_directory):
    node_template = "  - {{ type: transform, name: step_{0}, input: {1}, config: {{ cxl: emit rank = {0} }} }}\n"
    nodes_yaml = "".join(
        node_template.format(index, f"step_{(index - 1) // 2}" if index else "customers") for index in range(193)
    )
    text = (project_directory / "pipeline.yaml").read_text(encoding="utf-8")
    write_files(project_directory, {"pipeline.yaml": text.replace("\nerror_handling", f"{nodes_yaml}\nerror_handling")})
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    editor.click_title_button("Show Graph")
    graph = editor.get_panel("graph")
    expect(graph.locator(".node")).to_have_count(200)

    graph.get_by_role("searchbox").click()
    graph.get_by_role("searchbox").fill("step_192")
    graph.get_by_role("searchbox").press("Enter")
    for key, focused_name in (("ArrowUp", "step_192"), ("Enter", "step_95")):
        graph.locator(".node:focus", has_text=focused_name).press(key)
    expect(graph.locator(".details .name")).to_have_text("step_95")
    expect(graph.locator('.node[aria-pressed="true"]')).to_be_in_viewport()

    editor.select_match("(?<=sum.)value")
    editor.type_text("valeu")
    expect(graph.locator(".node.broken .name")).to_have_text("tier_summary")


def test_a_job_shows_its_trace(open_editor, tmp_path):
    jobs_directory = shutil.copytree(PROJECT_ROOT / "examples/jobs", tmp_path / "jobs")
    editor = open_editor(jobs_directory / "parse-logs.yaml", serverPath=INSTALLED_SERVER_PATH)
    preview = editor.open_preview("Trace")
    preview.get_by_role("combobox", name="Node").select_option("output")
    expect(preview.locator(".trace pre")).to_contain_text("input")
    expect(preview.locator("tbody tr").first).to_be_visible()


def test_a_previewed_row_is_filtered_traced_saved_as_a_test_and_compared(open_editor, project_directory):
    commit_all(project_directory)
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    preview = editor.open_preview("8 in, 6 out")
    first_column_cells = preview.locator("tbody tr td:first-of-type")
    preview.get_by_role("button", name="Profile").click()
    expect(preview.locator(".profile").last).to_contain_text("2 distinct, 0 null")
    preview.get_by_role("button", name="value", exact=True).click()
    expect(first_column_cells.first).to_have_text("Chen Yu")
    preview.get_by_role("searchbox", name="Filter").fill('tier == "gold"')
    preview.get_by_role("searchbox", name="Filter").press("Enter")
    expect(first_column_cells).to_have_text(["Eero Mäkelä", "Amara Okafor", "Hiro Tanabe"])

    first_column_cells.first.click()
    preview.get_by_role("button", name="Pin tier").click()
    expect(first_column_cells.first).to_have_text("gold")
    preview.get_by_role("button", name="Trace").click()
    expect(preview.locator(".trace pre")).to_contain_text("gold_customers")
    editor.save_screenshot("trace")
    preview.get_by_role("button", name="Create test").click()
    editor.attach_to_file_editor("pipeline.test.yaml")
    editor.run_command("Testing: Focus on Test Explorer View")
    explorer = editor.page.locator(".test-explorer")
    editor.click_lens(
        "Run test", until_visible=explorer.get_by_role("treeitem", name=re.compile(r"pipeline.test.yaml.*Passed"))
    )

    editor.get_tab("pipeline.yaml").click()
    editor.attach_to_file_editor("pipeline.yaml")
    editor.select_match("(?<=default: )10000")
    editor.type_text("20000")
    editor.run_command("Test: Run All Tests")
    expect(explorer.get_by_role("treeitem", name=re.compile(r"pipeline.test.yaml.*Failed"))).to_be_visible()
    editor.save_screenshot("tests")

    preview.get_by_role("combobox", name="Node").select_option("summary")
    preview.get_by_role("combobox", name="Comparison").select_option("HEAD")
    expect(preview.locator("td.differs del")).to_have_text(["3", "152250", "3", "20550"], use_inner_text=True)
    editor.save_screenshot("diff")


def test_f5_stops_at_a_conditional_breakpoint(open_editor, project_directory):
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    editor.get_lens("8 read").wait_for()
    editor.select_match("emit tier")
    editor.run_command("Debug: Add Conditional Breakpoint")
    breakpoint_widget = editor.page.locator(".breakpoint-widget")
    breakpoint_widget.locator(".monaco-editor.focused").wait_for()
    editor.type_text("value == 7400")
    expect(breakpoint_widget).to_contain_text("value == 7400")
    editor.press_keys("Enter")
    editor.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint-conditional").wait_for()
    editor.focus_text_editor()
    editor.press_keys("F5")
    variables = editor.page.locator(".debug-variables")
    expect(variables).to_contain_text("7400")
    variables.get_by_role("treeitem", name="Scope Row").click()
    expect(variables).to_contain_text("Grace Tembo")
    editor.save_screenshot("debugger")
    editor.run_command("Debug: Stop")
    expect(editor.page.locator(".debug-toolbar")).to_be_hidden()


def test_the_preview_and_the_channel_survive_a_rename_and_a_reload(open_editor, project_directory):
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    expect(editor.open_preview("8 in, 6 out").locator("tbody tr")).to_have_count(6)
    editor.select_match("(?<=name: )classify")
    editor.rename_symbol("grade")
    expect(editor.get_panel("preview").get_by_role("combobox", name="Node")).to_have_value("grade")
    editor.save_file()
    editor.open_channel_list()
    editor.pick_item("generous/pipeline.channel.yaml")
    expect(editor.status_bar).to_contain_text("generous")

    editor.reload_window()
    expect(editor.status_bar).to_contain_text("generous")
    preview = editor.get_panel("preview")
    expect(preview.get_by_role("combobox", name="Node")).to_have_value("grade")
    expect(preview.get_by_role("row").filter(has_text="Grace Tembo")).to_contain_text("gold")


def test_channels_are_converted_and_created(open_editor, project_directory):
    editor = open_editor(
        project_directory / "channels/generous/pipeline.channel.yaml",
        root=project_directory,
        serverPath=INSTALLED_SERVER_PATH,
    )
    editor.select_match("target:")
    editor.apply_code_action("Convert to a catalog channel")
    wait_until(
        lambda: (
            (project_directory / "clinker.toml").exists()
            and "generous" in (project_directory / "clinker.toml").read_text()
        )
    )
    wait_until(lambda: editor.page.locator(".tab.dirty").count(), 0)

    editor.page.get_by_role("treeitem", name="pipeline.yaml").click()
    editor.attach_to_file_editor("/pipeline.yaml")
    editor.open_channel_list()
    editor.pick_item("Create a channel")
    editor.answer_prompt("Name of the new channel", "generous")
    editor.page.locator(".quick-input-message", has_text="already has a channel named").wait_for()
    editor.answer_prompt("Name of the new channel", "acme")
    editor.attach_to_file_editor("acme/pipeline.channel.yaml")
    editor.get_tab("pipeline.yaml").click()
    expect(editor.status_bar).to_contain_text("acme")


def test_a_dry_run_asks_for_values_and_secrets(open_editor, project_directory):
    text = (project_directory / "pipeline.yaml").read_text(encoding="utf-8")
    write_files(project_directory, {"pipeline.yaml": text.replace("output/gold.csv", '"output/gold-${MONTH}.csv"')})
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=INSTALLED_SERVER_PATH)
    error_notification = editor.click_lens("Dry run", until_visible=editor.get_notification("`MONTH` is not set"))
    editor.save_screenshot("unset-variable")
    error_notification.get_by_role("button", name="Set Values").click()
    editor.answer_prompt("Value of MONTH", "may")
    editor.get_notification("ready to run").wait_for()

    editor.select_match('(?<=else ")standard')
    editor.type_text("${FALLBACK_TIER}")
    editor.run_command("Clinker: Run")
    editor.get_notification("`FALLBACK_TIER` is not set").get_by_role("button", name="Set Secrets").click()
    editor.answer_prompt("Value of FALLBACK_TIER", "bronze")
    expect(editor.get_notification("Wrote")).to_contain_text("gold-may.csv")
    assert "bronze" in read_outputs(project_directory)["standard.csv"]
    settings = json.loads((project_directory / ".vscode/settings.json").read_text())
    assert settings["clinker.env"] == {"MONTH": "may"}


def test_a_dry_run_installs_a_missing_extra(open_editor, tmp_path):
    editor = open_editor(tmp_path / "job.yaml", serverPath=create_docx_job_and_server_without_docx(tmp_path))
    error_notification = editor.click_lens(
        "Dry run", until_visible=editor.get_notification("needs the library python-docx")
    )
    error_notification.get_by_role("button", name="Install").click()
    editor.get_notification("ready to run").wait_for()
    assert "python-docx" in (tmp_path / "installed").read_text()


def test_a_run_that_a_restart_interrupts_can_be_repeated(open_editor, project_directory):
    server_path = write_executable(
        project_directory / "server", f"echo $$ >> {project_directory}/started; exec {INSTALLED_SERVER_PATH}"
    )
    editor = open_editor(project_directory / "pipeline.yaml", serverPath=server_path)
    editor.get_lens("8 read").wait_for()
    [process_id] = read_server_process_ids(project_directory)
    os.kill(process_id, signal.SIGSTOP)  # The run cannot finish before the restart.
    editor.page.locator(".editor-actions").get_by_role("button", name="Run", exact=True).dblclick()
    editor.get_notification("Running pipeline.yaml").wait_for()
    editor.run_command("Clinker: Restart the Server")
    editor.get_notification("stopped during the run").get_by_role("button", name="Run Again").click()
    editor.get_notification("Wrote").wait_for()
    expect(editor.page.locator(".notification-toast .codicon-error")).to_have_count(0)


def test_a_second_pipeline_for_a_data_file_offers_the_first(open_editor, tmp_path):
    write_files(tmp_path, {"orders.csv": "id,total\n1,2.5\n2,4\n", "orders.yaml": "# An earlier pipeline\n"})
    editor = open_editor(tmp_path / "orders.csv", serverPath=INSTALLED_SERVER_PATH)
    editor.run_command("Clinker: New Pipeline from This File")
    editor.get_notification("Nothing was created").get_by_role("button", name="Open orders.yaml").click()
    editor.attach_to_file_editor("orders.yaml")
    editor.expect_text("An earlier pipeline")


def test_the_encoding_of_a_data_file_is_chosen_from_a_list(open_editor, tmp_path):
    (tmp_path / "cities.csv").write_bytes("city\n京都\n".encode("cp932"))
    editor = open_editor(tmp_path / "cities.csv", serverPath=INSTALLED_SERVER_PATH)
    editor.run_command("Clinker: New Pipeline from This File")
    editor.get_notification("is not UTF-8").get_by_role("button", name="Choose the Encoding").click()
    editor.pick_item("cp932")
    editor.attach_to_file_editor("cities.yaml")
    editor.get_notification("a UTF-8 copy").wait_for()
    assert (tmp_path / "cities.utf8.csv").read_text("utf-8") == "city\n京都\n"


def test_creating_the_example_again_opens_it_unchanged(open_editor, tmp_path):
    write_files(tmp_path, {"notes.txt": "Notes\n"})
    editor = open_editor(tmp_path / "notes.txt", serverPath=INSTALLED_SERVER_PATH)
    pipeline_path = tmp_path / "clinker-example/pipeline.yaml"

    def create_example():
        editor.run_command("Clinker: Create an Example Project")
        expect(editor.page.locator(".quick-input-title")).to_contain_text("Where to create")
        expect(editor.quick_input).to_have_value(f"{tmp_path}/")
        editor.page.locator(".quick-input-widget").get_by_role("button", name="OK").click()
        editor.attach_to_file_editor("pipeline.yaml")

    create_example()
    editor.run_command("View: Close Editor")
    expect(editor.get_tab("pipeline.yaml")).to_have_count(0)
    pipeline_path.write_text(edited_text := f"# Edited\n{pipeline_path.read_text()}")
    create_example()
    editor.expect_text("# Edited")
    assert pipeline_path.read_text() == edited_text
    expect(editor.page.locator(".notification-toast .codicon-error")).to_have_count(0)
