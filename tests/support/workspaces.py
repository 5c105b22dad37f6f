"""Parts of a workspace with a composition and a catalog."""

from tests.support.pipelines import transform

CONFIG_SCHEMA_YAML = (
    "flat: {type: int, default: 5, range: [0, 100]}, speed: {type: string, default: slow, enum: [slow, fast]}"
)
RESOURCE_SOURCE_NODE = (
    "type: source, name: table, config: {name: table, type: csv, resource: rates, schema: [{name: rate, type: int}]}"
)
RESOURCE_FILES = {
    "north.csv": "rate\n1\n",
    "south.csv": "rate\n2\n",
    "clinker.toml": """[catalog.resources]
north = { kind = "file", path = "north.csv" }
south = { kind = "file", path = "south.csv" }
""",
}


def build_composition(*nodes, outputs_yaml="out: calc", extra_entries_yaml=""):
    """With the port `rows`, which has `qty`, and the settings `flat` and `speed`."""
    ports_yaml = (
        f"inputs: {{rows: {{required: true, schema: [{{name: qty, type: int}}]}}}}, outputs: {{{outputs_yaml}}}"
    )
    nodes_yaml = "".join(f"  - {{{text}}}\n" for text in nodes)
    return (
        f"_compose: {{name: fee, {ports_yaml}, config_schema: {{{CONFIG_SCHEMA_YAML}}}, "
        f"{extra_entries_yaml}}}\nnodes:\n{nodes_yaml}"
    )


def build_composition_call(extra_entries_yaml, name="fee", input_name="orders", use="fee.comp.yaml"):
    return f"type: composition, name: {name}, input: {input_name}, use: {use}" + f", {extra_entries_yaml}" * bool(
        extra_entries_yaml
    )


FEE_COMPOSITION = build_composition(transform("calc", "rows", "emit charge = qty + $config.flat"))
FEE_CALL_NODE = build_composition_call("inputs: {rows: orders}")
