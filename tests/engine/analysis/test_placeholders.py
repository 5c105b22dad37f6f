"""Diagnostics, fixes and masks for values that are `${NAME}` placeholders."""

from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.secrets import SecretFlow
from tests.support.pipelines import analyze_text, node, pipeline, sink, source


def test_an_unset_variable_causes_no_error_about_its_value():
    sink_node = node(
        "sink",
        "out",
        "orders",
        "name: out, type: csv, path: out.csv, join_values: [{field: id, delimiter: '${SEPARATOR}'}]",
    )
    diagnostics = analyze_text(pipeline(source(), sink_node)).diagnostics
    assert [diagnostic.rule.code for diagnostic in diagnostics] == ["unset-variable"]


def test_no_fix_overwrites_a_placeholder():
    text = pipeline(source(), sink("orders"), settings_yaml="memory: {limit: '${LIMIT}'}")
    [diagnostic] = analyze_text(text, LIMIT="2GB").diagnostics
    assert (diagnostic.rule.code, diagnostic.fixes) == ("not-portable", ())


def test_a_secret_default_in_a_multi_record_layout_is_masked():
    columns = "{name: kind, type: string}, {name: token, type: string, default: '${API_TOKEN}'}"
    schema = f"{{discriminator: {{field: kind}}, records: [{{id: order, tag: A, columns: [{columns}]}}]}}"
    source_node = f"type: source, name: orders, config: {{name: orders, type: csv, path: in.csv, schema: {schema}}}"
    plan = analyze_text(pipeline(source_node, sink("orders")), API_TOKEN="example-token").plan
    assert list(SecretFlow(plan).get_output_masks(Port("orders"))) == ["token"]
