"""A format-independent outline of a plan, and its text, JSON, DOT and Mermaid renderers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from clinker_engine.base.diagnostic_text import escape_control_characters


class OutlineNode(NamedTuple):
    """One node of the outline. A detail may have several lines."""

    name: str
    kind: str
    details: Mapping[str, str]
    type_by_column: Mapping[str, str]
    """The type of each output column."""


class OutlineEdge(NamedTuple):
    source: str
    target: str
    port: str = ""


class PlanOutline(NamedTuple):
    kind: str
    name: str
    details: Mapping[str, str]
    nodes: Sequence[OutlineNode]
    edges: Sequence[OutlineEdge]


def render_outline(outline: PlanOutline, format_name: str, redact: Callable[[str], str]) -> str:
    """Each string is redacted before it is escaped, because escaping could hide a secret from `redact`."""

    def redact_mapping(text_by_name: Mapping[str, str]) -> dict[str, str]:
        return {redact(name): redact(text) for name, text in text_by_name.items()}

    nodes = [
        OutlineNode(redact(node.name), node.kind, redact_mapping(node.details), redact_mapping(node.type_by_column))
        for node in outline.nodes
    ]
    edges = [OutlineEdge(*map(redact, edge)) for edge in outline.edges]
    return OUTLINE_RENDERERS[format_name](
        PlanOutline(outline.kind, redact(outline.name), redact_mapping(outline.details), nodes, edges)
    )


def _render_text(outline: PlanOutline) -> str:
    input_names_by_node: dict[str, list[str]] = {}
    for source, target, port in outline.edges:
        input_names_by_node.setdefault(target, []).append(f"{source}.{port}" if port else source)
    lines = [f"{outline.kind.capitalize()} {outline.name}", *_align_details(outline.details, "  ")]
    for node_number, node in enumerate(outline.nodes, 1):
        input_suffix = f" <- {', '.join(input_names_by_node[node.name])}" if node.name in input_names_by_node else ""
        columns_text = ", ".join(f"{name}: {type_name}" for name, type_name in node.type_by_column.items())
        details = {**node.details, "columns": columns_text} if columns_text else node.details
        lines += ["", f"{node_number}. {node.name} ({node.kind}){input_suffix}", *_align_details(details, "     ")]
    return escape_control_characters("\n".join(lines))


def _align_details(details: Mapping[str, str], indent: str) -> Iterator[str]:
    label_width = max(map(len, details), default=0)
    for label, text in details.items():
        for index, line in enumerate(text.splitlines() or [""]):
            yield f"{indent}{'' if index else label:<{label_width}}  {line}".rstrip()


def _render_json(outline: PlanOutline) -> str:
    nodes = [
        {
            "name": node.name,
            "type": node.kind,
            "details": node.details,
            "columns": [{"name": name, "type": type_name} for name, type_name in node.type_by_column.items()],
        }
        for node in outline.nodes
    ]
    edges = [{"from": source, "to": target, "port": port or None} for source, target, port in outline.edges]
    document = {"kind": outline.kind, "name": outline.name, "details": outline.details, "nodes": nodes, "edges": edges}
    return json.dumps(document, indent=2)


def _render_dot(outline: PlanOutline) -> str:
    def quote_label(*lines: str) -> str:
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": " ", "&": "&amp;"})
        return '"' + "\\n".join(escape_control_characters(line).translate(escapes) for line in lines) + '"'

    id_by_name = _assign_node_ids(outline)
    lines = [f"digraph {quote_label(outline.name)} {{", "  rankdir=LR;", "  node [shape=box, style=rounded];"]
    lines += [f"  {id_by_name[node.name]} [label={quote_label(node.name, node.kind)}];" for node in outline.nodes]
    for source, target, port in outline.edges:
        lines.append(
            f"  {id_by_name[source]} -> {id_by_name[target]}{f' [label={quote_label(port)}]' if port else ''};"
        )
    return "\n".join([*lines, "}"])


def _render_mermaid(outline: PlanOutline) -> str:
    def escape_label(text: str) -> str:
        return "".join(
            character if character.isalnum() or character in " _.-" else f"#{ord(character)};" for character in text
        )

    id_by_name = _assign_node_ids(outline)
    lines = ["flowchart LR"]
    lines += [
        f'  {id_by_name[node.name]}["{escape_label(node.name)}<br/>{escape_label(node.kind)}"]'
        for node in outline.nodes
    ]
    for source, target, port in outline.edges:
        label = f'|"{escape_label(port)}"|' if port else ""
        lines.append(f"  {id_by_name[source]} -->{label} {id_by_name[target]}")
    return "\n".join(lines)


def _assign_node_ids(outline: PlanOutline) -> dict[str, str]:
    """Generated ids, because a name may contain any character and is safe only as a label."""
    return {node.name: f"n{number}" for number, node in enumerate(outline.nodes, 1)}


OUTLINE_RENDERERS: dict[str, Callable[[PlanOutline], str]] = {
    "text": _render_text,
    "json": _render_json,
    "dot": _render_dot,
    "mermaid": _render_mermaid,
}
