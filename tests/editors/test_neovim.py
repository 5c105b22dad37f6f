import re
import shutil

import pytest

from tests.editors.helpers import (
    EXPECTED_OUTPUTS,
    PROJECT_ROOT,
    REST_ROW_COUNT,
    commit_all,
    create_docx_job_and_server_without_docx,
    read_outputs,
    wait_until,
)
from tests.editors.neovim import start_neovim
from tests.editors.walkthrough import (
    CHANNEL_VALUES_PATTERN,
    EMIT_IS_BULK_STATEMENT,
    check_finished_project,
    write_data_file,
)


@pytest.fixture
def editor(tmp_path):
    with start_neovim(tmp_path) as editor:
        yield editor


def test_walkthrough_from_a_csv_file_to_a_tested_pipeline_with_a_channel(tmp_path):
    data_path = write_data_file(tmp_path)
    with start_neovim(tmp_path) as editor:
        editor.open_file(data_path)
        editor.type_keys(":ClinkerNew<CR>")
        wait_until(editor.get_lens_titles, lambda titles: "3 read" in titles)

        editor.move_cursor_to("emit unit_price")
        editor.type_keys(f"o{EMIT_IS_BULK_STATEMENT}<Esc>")
        editor.set_menu_choice("Extract to `$vars.quantity_limit`")
        editor.type_keys("gra")
        wait_until(editor.get_text, lambda text: ">= $vars.quantity_limit" in text)
        editor.type_keys(":write<CR>gg")

        editor.set_menu_choice("Create a channel file")
        editor.set_prompt_answer("acme")
        editor.type_keys("gra")
        wait_until(lambda: editor.nvim.current.buffer.vars.get("clinker_kind"), "channel")
        editor.type_keys(":%s/default: 10/default: 3/<CR>:write<CR>:ClinkerChannelValues<CR>")
        wait_until(lambda: editor.get_output_window_text("channels"), CHANNEL_VALUES_PATTERN.search)
        assert editor.get_unsaved_paths() == []

        editor.open_file(data_path.with_suffix(".yaml"))
        editor.set_menu_choice("acme")
        editor.type_keys(":ClinkerChannel<CR>")
        wait_until(editor.get_messages, lambda text: "Channel: acme" in text)

    with start_neovim(tmp_path) as editor:
        editor.open_clinker_file(data_path.with_suffix(".yaml"))
        editor.type_keys(":ClinkerRun<CR>")
        wait_until(editor.get_messages, lambda text: "Wrote 1 output with the channel acme." in text)
        editor.type_keys(":ClinkerTest<CR>")
        wait_until(editor.get_messages, lambda text: "1 of 1 tests passed." in text)
    check_finished_project(data_path.parent)


def test_mistakes_are_underlined_and_fixed_by_completion_and_the_lens_runs(editor, project_directory):
    assert editor.open_clinker_file(project_directory / "pipeline.yaml") == "pipeline"
    original_text = editor.get_text()

    editor.move_cursor_to("lifetime_value, type: \\zsstring")
    editor.type_keys("cwdollars")
    editor.move_cursor_to("input: \\zscustomers")
    editor.type_keys("cwcustmers<Esc>")
    wait_until(editor.get_underlined_texts, ["custmers", "dollars"])

    editor.move_cursor_to("dollars")
    editor.type_keys("cwstring")
    editor.move_cursor_to("custmers")
    editor.type_keys("C")
    assert "tier_summary" not in editor.accept_completion("customers")
    editor.move_cursor_to("input: by_tier.\\zsgold")
    editor.type_keys("C")
    assert "by_tier.standard" in editor.accept_completion("by_tier.gold")
    editor.move_cursor_to("$vars.\\zsgold_threshold")
    editor.type_keys("cw")
    editor.accept_completion("gold_threshold")
    editor.move_cursor_to("to_int()")
    editor.type_keys("C")
    assert "year" not in editor.accept_completion("to_int")
    editor.type_keys("<Esc>")
    wait_until(editor.get_text, original_text)
    wait_until(editor.get_underlined_texts, [])

    wait_until(editor.get_lens_titles, lambda titles: "▶ Run" in titles)
    editor.set_menu_choice("Run")
    editor.move_cursor_to("pipeline:")
    editor.type_keys(":lua vim.lsp.codelens.run()<CR>")
    wait_until(editor.get_quickfix_texts, ["gold_customers: 3 rows", "standard_customers: 3 rows", "summary: 2 rows"])
    assert read_outputs(project_directory) == EXPECTED_OUTPUTS


def test_dry_run_and_explain_work_on_the_unsaved_text(editor, project_directory):
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.type_keys(":%s/tier_summary/totals/<CR>:ClinkerExplain<CR>")
    wait_until(lambda: editor.get_output_window_text("plan"), lambda plan: "totals" in plan)

    editor.type_keys(":%s/sum(value)/sum(valeu)/<CR>:ClinkerDryRun<CR>")
    [quickfix_entry] = wait_until(editor.get_quickfix_texts)
    assert "Did you mean `value`?" in quickfix_entry
    editor.type_keys(":cfirst<CR>")
    wait_until(lambda: editor.nvim.funcs.expand("<cword>"), "valeu")
    assert read_outputs(project_directory) == {}


def test_a_dry_run_asks_for_an_unset_variable(editor, project_directory):
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.set_menu_choice("Set values")
    editor.set_prompt_answer("may")
    editor.type_keys(""":%s#output/gold.csv#"output/${MONTH}.csv"#<CR>:ClinkerDryRun<CR>""")
    wait_until(editor.get_messages, lambda text: re.search(r"Not ready to run.*\nReady to run", text))
    editor.type_keys(":ClinkerRun<CR>:ClinkerRun<CR>")
    wait_until(editor.get_messages, lambda text: "Wrote 3 outputs" in text)
    assert (project_directory / "output/may.csv").exists() and "failed" not in editor.get_messages()


def test_a_run_asks_for_a_secret_and_the_preview_masks_it(editor, project_directory):
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.set_menu_choice("Set secrets")
    editor.type_keys(':%s/else "standard"/else "${FALLBACK_TIER}"/<CR>:ClinkerPreview classify<CR>')
    wait_until(lambda: editor.get_output_window_text("preview"))
    editor.type_keys(":ClinkerRun<CR>")
    wait_until(lambda: editor.nvim.funcs.getcmdprompt(), "Secret value of FALLBACK_TIER: ")
    editor.type_keys("bronze<CR>")
    wait_until(editor.get_messages, lambda text: "Wrote 3 outputs" in text)
    assert "bronze" in read_outputs(project_directory)["standard.csv"]
    table = wait_until(lambda: editor.get_output_window_text("preview"), lambda table: "***" in table)
    assert "bronze" not in table + editor.get_messages() + editor.nvim.funcs.histget("input", -1)


def test_a_dry_run_installs_a_missing_extra(editor, tmp_path):
    editor.run_lua("vim.lsp.config('clinker', { cmd = { ... } })", create_docx_job_and_server_without_docx(tmp_path))
    editor.open_clinker_file(tmp_path / "job.yaml")
    editor.set_menu_choice("Install")
    editor.type_keys(":ClinkerDryRun<CR>")
    wait_until(editor.get_messages, lambda text: "Installing documents…\nReady to run" in text)
    assert "python-docx" in (tmp_path / "installed").read_text()


def test_a_pipeline_is_created_from_a_windows_1252_file(editor, tmp_path):
    (tmp_path / "towns.csv").write_bytes("town\nMalmö\n".encode("windows-1252"))
    editor.set_menu_choice("Western European")
    editor.type_keys(f":ClinkerNew {tmp_path}/towns.csv<CR>")
    wait_until(editor.get_text, lambda text: "encoding: windows-1252" in text)


def test_a_second_pipeline_for_a_data_file_offers_the_first(editor, tmp_path):
    (tmp_path / "orders.csv").write_text("id\n1\n")
    (tmp_path / "orders.yaml").write_text("# An earlier pipeline\n")
    editor.set_menu_choice("orders.yaml")
    editor.type_keys(f":ClinkerNew {tmp_path}/orders.csv<CR>")
    wait_until(editor.get_text, lambda text: "An earlier pipeline" in text)


def test_the_completion_list_reopens_after_a_directory(editor, project_directory):
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.move_cursor_to("path: \\zsdata")
    editor.type_keys("C")
    editor.accept_completion("data/")
    wait_until(editor.get_completion_labels, ["customers.csv"])


def test_a_channel_that_shares_its_directory_is_converted_and_moved(editor, project_directory):
    old_path = (project_directory / "channels/generous/pipeline.channel.yaml").rename(
        project_directory / "generous.channel.yaml"
    )
    editor.open_clinker_file(old_path)
    editor.move_cursor_to("target:")
    editor.set_menu_choice("Convert to a catalog channel")
    editor.type_keys("gra")
    wait_until(editor.get_lens_titles, lambda titles: "▶ Run (generous)" in titles)
    wait_until(editor.get_unsaved_paths, [])
    assert "target: pipeline" in (project_directory / "channels/generous/pipeline.channel.yaml").read_text()
    assert not old_path.exists()
    assert editor.run_lua("return #vim.lsp.get_clients()") == 1


def test_the_client_attaches_by_file_content(editor, tmp_path):
    (tmp_path / "pipeline.yaml").write_text("steps:\n  - command: make\n")
    editor.open_file(tmp_path / "pipeline.yaml")
    editor.type_keys(":ClinkerRun<CR>")
    wait_until(editor.get_messages, lambda text: "not attached" in text)

    editor.nvim.current.buffer[:] = (PROJECT_ROOT / "examples/customers/pipeline.yaml").read_text().splitlines()
    editor.type_keys("i<Esc>")
    wait_until(lambda: editor.nvim.current.buffer.vars.get("clinker_kind"), "pipeline")


def test_attaches_to_an_empty_file(editor, tmp_path):
    editor.open_file(tmp_path / "new.yaml")
    wait_until(editor.is_attached)


def test_health_finds_the_server_and_says_when_it_is_missing(editor):
    editor.nvim.command("checkhealth clinker")
    wait_until(editor.get_text, lambda report: "OK clinker-lsp" in report)

    editor.run_lua("vim.lsp.config('clinker', { cmd = { 'no-such-server' } })")
    editor.nvim.command("checkhealth clinker")
    wait_until(editor.get_text, lambda report: "`no-such-server` is not on PATH" in report)


def test_every_command_has_help(editor):
    commands = [name for name in editor.nvim.api.get_commands({}) if name.startswith("Clinker")]
    help_text = (PROJECT_ROOT / "nvim/doc/clinker.txt").read_text(encoding="utf-8")
    assert "ClinkerRun" in commands
    assert set(commands) == set(re.findall(r"\*:(Clinker\w+)\*", help_text))


def test_a_pipeline_is_fixed_previewed_renamed_and_run_with_a_channel(editor, project_directory):
    with (project_directory / "data/customers.csv").open("a") as csv_file:
        csv_file.write("Ines Duarte,active,n/a\n<script>,active,6000\n")
    editor.open_clinker_file(project_directory / "pipeline.yaml")

    editor.move_cursor_to("sum(\\zsvalue")
    editor.type_keys("cwvaleu<Esc>")
    wait_until(editor.get_underlined_texts, ["valeu"])
    editor.set_menu_choice("Change to `value`")
    editor.type_keys("gra")
    wait_until(editor.get_underlined_texts, [])

    wait_until(editor.get_lens_titles, lambda titles: "10 in, 7 out, 1 failed" in titles)
    wait_until(lambda: editor.get_underlined_texts("WARN"), ["lifetime_value.to_int()"])
    editor.move_cursor_to('== "\\zsactive')
    editor.type_keys("cw")
    assert editor.accept_completion("active") == ["active", "inactive", "churned"]

    editor.move_cursor_to("emit \\zstier")
    editor.type_keys(":lua vim.lsp.buf.rename('level')<CR>")
    wait_until(editor.get_text, lambda text: "group_by: [level]" in text)

    editor.type_keys(":ClinkerPreview<CR>")
    table = wait_until(lambda: editor.get_output_window_text("preview"))
    assert table.startswith("classify: 10 in, 7 out, 1 failed\n✕ customers.csv:10: ")
    assert re.search(r"<script> +│ active │ 6000 +│ +6000 │ standard", table)

    editor.type_keys(":%s/classify/grade/<CR>")
    wait_until(lambda: editor.get_output_window_text("preview"), lambda table: table.startswith("grade: 10 in"))
    editor.type_keys("u")
    wait_until(lambda: editor.get_output_window_text("preview"), lambda table: table.startswith("classify: 10 in"))

    editor.type_keys(":ClinkerLineage tier_summary total_value<CR>")
    lineage_lines = ["from   customers.lifetime_value", "from   classify.value", "this   tier_summary.total_value"]
    wait_until(editor.get_quickfix_texts, [*lineage_lines, "feeds  summary.total_value"])

    editor.set_menu_choice("generous")
    editor.type_keys(":ClinkerChannel<CR>")
    wait_until(lambda: editor.get_output_window_text("preview"), lambda table: re.search(r"<script>.*│ gold", table))

    editor.type_keys(":ClinkerRun<CR>")
    wait_until(
        editor.get_messages, lambda text: re.search(r"Wrote 3 outputs with the channel .*generous.*1 row failed", text)
    )
    assert editor.get_quickfix_texts()[-1] == "dead letters"
    assert (
        read_outputs(project_directory)["summary.csv"]
        == "level,customers,total_value\ngold,6,175650\nstandard,1,3150\n"
    )

    editor.type_keys(":ClinkerChannel none<CR>")
    wait_until(lambda: editor.nvim.current.buffer.vars.get("clinker_channel"), None)


def test_a_job_shows_its_trace(editor, tmp_path):
    jobs_directory = shutil.copytree(PROJECT_ROOT / "examples/jobs", tmp_path / "jobs")
    assert editor.open_clinker_file(jobs_directory / "parse-logs.yaml") == "job"
    editor.type_keys(":ClinkerPreview<CR>")
    assert "input" in wait_until(lambda: editor.get_output_window_text("preview"))


def test_a_previewed_row_is_filtered_traced_saved_as_a_test_and_compared(editor, project_directory):
    commit_all(project_directory)
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.type_keys(":ClinkerPreview classify<CR>")
    wait_until(lambda: editor.get_output_window_text("preview"), lambda table: "Chen Yu" in table)
    editor.type_keys(":ClinkerProfile<CR>")
    wait_until(
        lambda: editor.get_output_window_text("profile"), lambda text: "tier (string): 2 distinct, 0 null" in text
    )
    editor.type_keys(':bwipeout clinker://profile<CR>:ClinkerFilter tier == "gold"<CR>')
    wait_until(
        lambda: editor.get_output_window_text("preview"), lambda table: "Eero" in table and "Chen Yu" not in table
    )

    editor.focus_output_window("preview")
    editor.move_cursor_to("Eero")
    editor.type_keys("<CR>")
    trace = wait_until(lambda: editor.get_output_window_text("trace"))
    assert "12750" in trace and "gold_customers" in trace
    editor.type_keys(":bwipeout clinker://trace<CR>:ClinkerCreateTest Eero is gold<CR>")
    wait_until(lambda: editor.nvim.current.buffer.vars.get("clinker_kind"), "test")
    assert "Eero is gold" in (project_directory / "pipeline.test.yaml").read_text(encoding="utf-8")
    editor.type_keys(":ClinkerTest<CR>")
    wait_until(editor.get_messages, lambda text: "1 of 1 tests passed." in text)

    editor.type_keys(":wincmd p<CR>:%s/default: 10000/default: 20000/<CR>:ClinkerTest<CR>")
    assert "Eero is gold" in wait_until(editor.get_quickfix_texts)[0]
    editor.type_keys(":cclose<CR>:ClinkerPreview summary<CR>:ClinkerDiff<CR>")
    wait_until(lambda: editor.get_output_window_text("diff"), lambda text: "gold_customers" in text)
    wait_until(
        lambda: editor.get_output_window_annotations("preview"), lambda texts: "customers was 3" in " ".join(texts)
    )


def test_debugging_starts_the_adapter_through_nvim_dap(editor, project_directory):
    editor.open_clinker_file(project_directory / "pipeline.yaml")
    editor.type_keys(":ClinkerDebug<CR>")
    wait_until(editor.get_messages, lambda text: "needs the plugin nvim-dap" in text)
    editor.run_lua("package.loaded.dap = { adapters = {}, run = function(configuration) launched = configuration end }")
    editor.type_keys(':ClinkerDebug name == "Chen Yu"<CR>')
    configuration = wait_until(lambda: editor.run_lua("return launched"))
    assert (configuration["program"], configuration["where"]) == (
        str(project_directory / "pipeline.yaml"),
        'name == "Chen Yu"',
    )
    assert shutil.which(editor.run_lua("return require('dap').adapters.clinker.command"))


def test_a_rest_sample_is_fetched_on_request_and_sorted(tmp_path, mock_rest_endpoint):
    with start_neovim(tmp_path) as editor:
        editor.open_clinker_file(tmp_path / "project/pipeline.yaml")
        editor.type_keys(":ClinkerPreview double<CR>")
        text = wait_until(lambda: editor.get_output_window_text("preview"), lambda text: "makes no request" in text)
        assert f":ClinkerFetchSample api fetches a sample from {mock_rest_endpoint.host}." in text
        assert mock_rest_endpoint.requests == []

        editor.run_lua("vim.lsp.handlers['window/showMessageRequest'] = function(_, ask) return ask.actions[1] end")
        editor.type_keys(":ClinkerFetchSample<CR>")
        wait_until(lambda: editor.get_output_window_text("preview"), lambda text: f"{REST_ROW_COUNT} in" in text)
        editor.focus_output_window("preview")
        editor.type_keys("G$ss")
        wait_until(lambda: editor.get_output_window_text("preview").split()[-1], "0")
        assert len(mock_rest_endpoint.requests) == 1
