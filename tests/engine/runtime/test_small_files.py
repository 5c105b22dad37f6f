"""Small files of one source are converted together, with the same results as one at a time."""

import pytest

from clinker_engine.runtime.operators.source import SourceOperator
from tests.support.formats import CONTINUE_ON_ERROR_YAML, record_return_values, run_pipeline

ROW_LOCATION_CXL = "emit file = $source.file emit row = $source.row"
CASE_BY_FORMAT = {
    "csv": ("type: csv", "n int", lambda cells: "".join(f"{cell}\n" for cell in ["n", *cells])),
    "irregular csv": ("type: csv", "n int", lambda cells: "\r\n\r\n".join(["N" if cells else "n", *cells])),
    "json": ("type: json", "n int", lambda cells: "\n".join(f'{{"n":"{cell}","k{cell}":0}}' for cell in cells)),
    "split json": (
        "type: json, split_to_rows: [{field: n, keep_empty: false}]",
        "n int",
        lambda cells: f'[{{"n":{str(list(cells)).replace("'", '"')}}}]',
    ),
    "xml": (
        "type: xml, options: {record_path: r/i}",
        "n int",
        lambda cells: f"<r>{''.join(f'\n<i><n>{cell}</n></i>' for cell in cells)}</r>",
    ),
    "fixed width": ("type: fixed_width", "n int, start: 0, width: 1", "\n".join),
}


def run_files(directory, format_name, cells_per_file, **pipeline_options):
    source_config, columns, build_file_text = CASE_BY_FORMAT[format_name]
    text_by_path = {f"part_{index}": build_file_text(cells) for index, cells in enumerate(cells_per_file)}
    outcome = run_pipeline(
        directory, text_by_path, f"{source_config}, glob: 'part_*'", columns, cxl=ROW_LOCATION_CXL, **pipeline_options
    )
    dead_letter_lines = outcome.files.pop("dead.csv", "").splitlines()
    return outcome, [line.rpartition(",")[2] for line in dead_letter_lines]


@pytest.mark.parametrize("format_name", CASE_BY_FORMAT)
def test_each_row_keeps_its_file_and_number(tmp_path, monkeypatch, format_name):
    merged_read_results = record_return_values(monkeypatch, SourceOperator, "_read_merged_files")
    outcome, _ = run_files(tmp_path, format_name, ["12", "", "3"])
    rows = [(row["n"], row["file"], row["row"]) for row in outcome.rows]
    assert rows == [(1, "part_0", 1), (2, "part_0", 2), (3, "part_2", 3)]
    assert all(merged_read_results) and merged_read_results


@pytest.mark.parametrize("top_level_yaml", ["", CONTINUE_ON_ERROR_YAML])
@pytest.mark.parametrize("format_name", CASE_BY_FORMAT)
def test_failures_do_not_depend_on_merging(tmp_path, monkeypatch, format_name, top_level_yaml):
    arguments = format_name, ["1", "2x3", "4", "y", "5"]
    merged_result = run_files(tmp_path / "merged", *arguments, top_level_yaml=top_level_yaml)
    monkeypatch.setattr("clinker_engine.runtime.formats.reading.small_files.MAX_SMALL_FILE_BYTES", 0)
    assert merged_result == run_files(tmp_path / "separate", *arguments, top_level_yaml=top_level_yaml)
    assert merged_result[0].exit_code


@pytest.mark.parametrize("second_text", ["other\n4\n", 'n\n"4\n', "n\n4,5\n"])
def test_an_invalid_file_is_named(tmp_path, second_text):
    text_by_path = {"part_0": "n\n1\n", "part_1": second_text, "part_2": 'n\n2"\n'}
    run_pipeline(tmp_path, text_by_path, "type: csv, glob: 'part_*'", "n string").assert_failure("part_1:")


@pytest.mark.parametrize(
    "second_text",
    [
        "<r a='1'><head/>\n<i><n>3</n></i><other/><i><n>4</n><k>5</k></i><foot/></r>",
        "<r><!-- <i><n>0</n></i> --><i><n>3</n></i></r>",
        "<r><other><i><n>0</n></i></other><i><n>3</n></i></r>",
        "<r><i><n>3</n></i><other><i><n>0</n></i></other></r>",
        "<r><i><n>3</n></i><i n='4'/></r>",
        "<r><i><n>3</n></i><i><n>4</m></i></r>",
        "<r><i><n>3</n></i><i><n>4</n></i>",
        "<other><i><n>3</n></i></other>",
    ],
)
def test_xml_outside_the_records_does_not_depend_on_merging(tmp_path, monkeypatch, second_text):
    text_by_path = {"part_0": "<r><i><n>1</n></i><i><n>2</n></i></r>", "part_1": second_text}
    arguments = text_by_path, "type: xml, options: {record_path: r/i}, glob: 'part_*'", "n int?"
    merged_result = run_pipeline(tmp_path / "merged", *arguments, cxl=ROW_LOCATION_CXL)
    monkeypatch.setattr("clinker_engine.runtime.formats.reading.small_files.MAX_SMALL_FILE_BYTES", 0)
    assert merged_result == run_pipeline(tmp_path / "separate", *arguments, cxl=ROW_LOCATION_CXL)
