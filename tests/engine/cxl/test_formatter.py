"""The canonical layout, in CXL text and through the commands."""

import pytest
from click.testing import CliRunner

from clinker_engine.cli import cxl_check, cxl_fmt, fmt
from clinker_engine.cxl.formatter import format_text
from tests.support.cursor_fixture import build_orders_pipeline, build_transform_pipeline


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("emit   a=-b . f( 1,2 )[ 0 ]*( not c )??'x'", 'emit a = -b.f(1, 2)[0] * (not c) ?? "x"'),
        ("emit a={ k :1,[ j ]:[ 1 ] }", "emit a = {k: 1, [j]: [1]}"),
        ("emit a=match x{1=>2,_=>count( * )}", "emit a = match x { 1 => 2, _ => count(*) }"),
        (
            "\n\n  # one\nlet a=1#two  \n\n\n\n#three\nemit b=a emit c='\"'",
            "# one\nlet a = 1  #two\n\n#three\nemit b = a\nemit c = '\"'",
        ),
        (
            "emit a=if x then 1\nelse if y then [\n1,\n\n]\n      else 3",
            "emit a = if x then 1\n  else if y then [\n    1,\n  ]\n  else 3",
        ),
        (
            "emit each t in ts{emit a=match{\nt=>1\n# rest\n_=>2\n}}",
            "emit each t in ts {\n  emit a = match {\n    t => 1\n    # rest\n    _ => 2\n  }\n}",
        ),
        ("use a . b as c\r\nfn f (x,y)=$ vars.k", "use a.b as c\nfn f(x, y) = $vars.k"),
    ],
)
def test_text_is_formatted_to_the_canonical_layout(text, expected_text):
    assert format_text(text) == expected_text + "\n"


def run_formatter(tmp_path, text, *options, expected_exit_code=0):
    path = tmp_path / "pipeline.yaml"
    path.write_bytes(text.encode())
    assert (
        CliRunner().invoke(fmt.command, [str(path), *options], standalone_mode=False).return_value == expected_exit_code
    )
    return path.read_bytes().decode()


def test_only_the_cxl_of_a_pipeline_changes(tmp_path):
    def build_pipeline_text(cxl):
        return "\ufeff" + (build_transform_pipeline(cxl) + "#   kept  as is\n").replace("\n", "\r\n")

    original_text = build_pipeline_text("emit a=1 emit b=match id{\n_=>'x'\n}")
    expected_text = build_pipeline_text('emit a = 1\nemit b = match id {\n  _ => "x"\n}')
    assert run_formatter(tmp_path, original_text, "--check", expected_exit_code=1) == original_text
    assert run_formatter(tmp_path, original_text) == expected_text
    assert run_formatter(tmp_path, expected_text, "--check") == expected_text


@pytest.mark.parametrize(
    ("original_text", "expected_text"),
    [
        ("id>1", "id > 1"),
        ("'status==''a'''", "'status == ''a'''"),
        ('"status==\'a\'  or status==\\"b\\""', '"status == \'a\' or status == \\"b\\""'),
        ("id>1  and\n        id<9", "id > 1 and\n        id < 9"),
        (">\n        id>1 and\n        id<9", ">\n        id > 1 and\n        id < 9"),
        ("id=={k:1}['k']", "id == {k:1}['k']"),
        ("id>${LOW:-1}", "id > ${LOW:-1}"),
        ("id>1${MORE:-+2}", "id > 1${MORE:-+2}"),
    ],
)
def test_yaml_quoting_is_preserved(tmp_path, original_text, expected_text):
    route_template = (
        "- type: route\n  name: split\n  input: orders\n  config:\n    default: rest\n    conditions:\n      big: {}\n"
    )
    assert run_formatter(
        tmp_path, build_orders_pipeline(route_template.format(original_text))
    ) == build_orders_pipeline(route_template.format(expected_text))


def test_invalid_cxl_is_not_changed(tmp_path):
    text = build_transform_pipeline("emit a=1\nemit b=")
    assert run_formatter(tmp_path, text, expected_exit_code=1) == text


@pytest.mark.parametrize(
    ("command_module", "text", "expected_exit_code", "expected_output"),
    [
        (cxl_fmt, "emit a=1", 0, "emit a = 1\n"),
        (cxl_fmt, "emit a=", 1, "E202"),
        (cxl_check, "fn f(x) = x", 0, "is valid"),
        (cxl_check, "emit a = 1 + 'x'", 1, "E200"),
        (cxl_check, None, 2, "script.cxl"),
    ],
)
def test_cxl_fmt_and_check_set_the_exit_code_and_output(
    tmp_path, command_module, text, expected_exit_code, expected_output
):
    path = tmp_path / "script.cxl"
    if text:
        path.write_text(text)
    result = CliRunner().invoke(command_module.command, [str(path)], standalone_mode=False)
    assert (result.return_value, expected_output in result.output) == (expected_exit_code, True)
