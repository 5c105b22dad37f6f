"""A snippet for a whole node of each kind."""

import re

from clinker_engine.base.yaml.tree import is_safe_plain_scalar
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import DESCRIPTION_BY_NODE_TYPE
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionKind, escape_snippet_text
from clinker_lsp.features.completion.names import complete_inputs

_PLACEHOLDER_PATTERN = re.compile("NAME|INPUT|COLUMN|\t")
_SINK_TEMPLATE = """\
input: ${2:INPUT}
config:
\tname: ${1:NAME}
\ttype: ${3|csv,json,xml|}
\tpath: ${4:NAME.csv}"""

# What follows `type` and `name`. A tab is one level of the file's own indentation.
_TEMPLATE_BY_NODE_TYPE = {
    "source": """\
config:
\tname: ${1:NAME}
\ttype: ${2|csv,json,xml|}
\tpath: ${3:data/input.csv}
\tschema:
\t\t- { name: ${4:id}, type: ${5:string} }""",
    "transform": """\
input: ${2:INPUT}
config:
\tcxl: |
\t\temit ${3:result} = ${4:true}""",
    "route": """\
input: ${2:INPUT}
config:
\tconditions:
\t\t${3:matched}: ${4:COLUMN == null}
\tdefault: ${5:rest}""",
    "aggregate": """\
input: ${2:INPUT}
config:
\tgroup_by: [${3:COLUMN}]
\tcxl: |
\t\temit ${4:rows} = ${5:count(*)}""",
    "merge": "inputs: [${2:INPUT}, ${3:other}]",
    "combine": """\
input:
\t${2:left}: ${3:INPUT}
\t${4:right}: ${5:other}
config:
\twhere: ${2:left}.${6:COLUMN} == ${4:right}.${7:COLUMN}
\tmatch: ${8|first,all|}
\ton_miss: ${9|null_fields,skip,error|}
\tpropagate_ck: driver
\tcxl: |
\t\temit ${6:COLUMN} = ${2:left}.${6:COLUMN}""",
    "reshape": """\
input: ${2:INPUT}
config:
\tpartition_by: [$3]
\trules:
\t\t- name: ${4:rule}
\t\t  when: ${5:COLUMN == null}
\t\t  mutate:
\t\t  \tset:
\t\t  \t\t${6:COLUMN}: ${7:COLUMN}""",
    "cull": """\
input: ${2:INPUT}
config:
\tpartition_by: [${3:COLUMN}]
\tremoved_to: ${4:removed}
\trules:
\t\t- name: ${5:rule}
\t\t  drop_group_when: ${6:count(*) > 1}""",
    "envelope": """\
body: ${2:INPUT}
config:
\tstrategy: ${3|preserve,concat|}""",
    "composition": """\
input: ${2:INPUT}
use: ${3:shared.comp.yaml}
inputs:
\t${4:rows}: ${2:INPUT}""",
    "sink": _SINK_TEMPLATE,
    "output": _SINK_TEMPLATE,
}


def create_node_snippets(request: CompletionRequest, indent_unit: str) -> list[Suggestion]:
    """Each snippet has an unused node name, and reads the preceding node."""
    graph = request.analysis.graph
    checked_by_name = graph.checked_node_by_name if graph else {}
    input_name = _choose_input(graph, request) if graph else ""
    checked_node = checked_by_name.get(input_name.partition(".")[0])
    column_names = (
        column.name for edge in (checked_node.outputs.values() if checked_node else ()) for column in edge.schema
    )
    text_by_placeholder = {
        "\t": indent_unit,
        "INPUT": escape_snippet_text(request.project.redact(input_name))
        if is_safe_plain_scalar(input_name, in_flow=True)
        else "upstream",
        "COLUMN": next(
            (name for name in column_names if name.isidentifier() and request.project.redact(name) == name), "id"
        ),
    }
    suggestions = []
    excluded_sink_type = "sink" if request.analysis.has_legacy_sink_type else "output"
    for node_type, template in _TEMPLATE_BY_NODE_TYPE.items():
        if node_type != excluded_sink_type:
            name = next(
                name
                for number in range(1, len(checked_by_name) + 2)
                if (name := f"{node_type}_{number}") not in checked_by_name
            )
            text_by_placeholder["NAME"] = name
            snippet = _PLACEHOLDER_PATTERN.sub(
                lambda match: text_by_placeholder[match[0]], f"type: {node_type}\nname: ${{1:NAME}}\n{template}$0"
            )
            suggestions.append(
                Suggestion(
                    node_type, SuggestionKind.SNIPPET, f"{node_type} node", DESCRIPTION_BY_NODE_TYPE[node_type], snippet
                )
            )
    return suggestions


def _choose_input(graph: NodeGraph, request: CompletionRequest) -> str:
    """The nearest preceding node. If it has several branches, the first that no node reads."""
    input_names = [suggestion.label for suggestion in complete_inputs(graph, request._replace(checked_node=None))]
    consumed_port_names = set(map(str, graph.consumers_by_port))
    nearest_node_port_names = [
        name for name in input_names if name.partition(".")[0] == input_names[0].partition(".")[0]
    ]
    return next(
        (name for name in nearest_node_port_names if name not in consumed_port_names), next(iter(input_names), "")
    )
