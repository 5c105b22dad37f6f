"""Writes the manual's pages that come from declarations. A test fails while they are out of date."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from clinker_engine.analysis.rule_registry import list_differences, list_rules
from clinker_engine.analysis.test_files.records import TEST_FILE_SHAPE
from clinker_engine.base.compatibility import UPSTREAM_COMMIT, Difference
from clinker_engine.base.diagnostics import unwrap_paragraphs
from clinker_engine.cxl import builtins
from clinker_engine.jobs.file import JOB_FILE_SHAPE
from clinker_engine.pipeline.catalog.settings import WORKSPACE_SETTINGS_SHAPE
from clinker_engine.pipeline.compositions.file import COMPOSITION_FILE_SHAPE
from clinker_engine.pipeline.file import PIPELINE_FILE_SHAPE
from clinker_engine.pipeline.overlays.file_shapes import GROUP_SHAPE, MANIFEST_SHAPE, PathTargetedChannel, TargetOverlay
from clinker_engine.pipeline.unsupported import IGNORED_FEATURES, UNSUPPORTED_FEATURES
from clinker_engine.shapes import Either, KeyDeclaration, ListOf, MapOf, Record, Shape, Struct, Variant

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
GENERATED_PAGE_NOTICE = "<!-- Written by scripts/generate_docs.py. Change the declarations, not this page. -->"

KEYS_PAGE_SHAPE_BY_HEADING: dict[str, Shape[object]] = {
    "Pipelines": PIPELINE_FILE_SHAPE,
    "Compositions": COMPOSITION_FILE_SHAPE,
    "Channel files given by path": Struct(PathTargetedChannel),
    "Catalog channels": MANIFEST_SHAPE,
    "A catalog channel's target files": Struct(TargetOverlay),
    "Tests": TEST_FILE_SHAPE,
    "Groups": GROUP_SHAPE,
    "clinker.toml": WORKSPACE_SETTINGS_SHAPE,
}


def render_pages() -> dict[Path, str]:
    blocks_by_page = {
        "reference/keys.md": render_keys_page("Keys", KEYS_PAGE_SHAPE_BY_HEADING),
        "reference/job-keys.md": render_keys_page("Keys of action jobs", {"Jobs": JOB_FILE_SHAPE}),
        "reference/methods.md": render_methods_page(),
        "reference/diagnostics.md": render_diagnostics_page(),
        "differences.md": render_differences_page(),
    }
    return {
        DOCS_DIRECTORY / relative_path: "\n\n".join((GENERATED_PAGE_NOTICE, *blocks)) + "\n"
        for relative_path, blocks in blocks_by_page.items()
    }


def render_keys_page(title: str, shape_by_heading: dict[str, Shape[object]]) -> Iterator[str]:
    yield f"# {title}"
    yield "A key is required unless it has a default. A dash means that leaving the key out sets nothing."
    rendered_record_types: set[type[Record]] = set()
    for heading, shape in shape_by_heading.items():
        yield f"## {heading}"
        yield from _render_records(shape, rendered_record_types)


def _render_records(
    shape: Shape[object], rendered_record_types: set[type[Record]], base_record_type: type[Record] | None = None
) -> Iterator[str]:
    """A section for each record reachable from `shape`. A variant omits the keys of `base_record_type`."""
    if isinstance(shape, Struct) and shape.record_type not in rendered_record_types:
        record_type = shape.record_type
        rendered_record_types.add(record_type)
        declared_keys = [
            key
            for name, key in record_type.keys.items()
            if not base_record_type or base_record_type.keys.get(name) is not key
        ]
        yield f"### {_format_title(record_type)}"
        summary = unwrap_paragraphs(inspect.cleandoc(record_type.__doc__ or ""))
        yield (
            f"{summary} It also has the keys of {_format_link(base_record_type)}.".lstrip()
            if base_record_type
            else summary
        )
        if declared_keys:
            yield _format_table(("Key", "Value", "Default", "Meaning"), map(_format_key_row, declared_keys))
        if isinstance(shape, Variant):
            variant_links = (
                f"[`{value}`](#{_format_anchor(variant.record_type)})"
                for value, variant in shape.variant_by_tag.items()
            )
            yield f"More keys by `{shape.tag_key}`: {', '.join(variant_links)}."
            for variant in shape.variant_by_tag.values():
                yield from _render_records(variant, rendered_record_types, record_type)
        for key in declared_keys:
            yield from _render_records(key.shape, rendered_record_types)
    elif isinstance(shape, Either):
        for alternative in shape.alternatives:
            yield from _render_records(alternative, rendered_record_types)
    elif isinstance(shape, ListOf | MapOf):
        yield from _render_records(
            shape.item_shape if isinstance(shape, ListOf) else shape.value_shape, rendered_record_types
        )


def _format_key_row(key: KeyDeclaration[object]) -> tuple[str, ...]:
    default = key.format_default()
    default_text = "required" if key.is_required else f"`{default}`" if default else "-"
    return f"`{key.name}`", _format_shape(key.shape), default_text, key.doc


def _format_shape(shape: Shape[object]) -> str:
    match shape:
        case Struct():
            return _format_link(shape.record_type)
        case ListOf():
            return f"{'one or ' * shape.allows_scalar}a list of: {_format_shape(shape.item_shape)}"
        case MapOf():
            return f"a map of names to: {_format_shape(shape.value_shape)}"
        case Either():
            return "; or ".join(map(_format_shape, shape.alternatives))
    return shape.description


def _format_title(record_type: type[Record]) -> str:
    return " ".join(re.findall(r"[A-Z][a-z0-9]*", record_type.__name__)).capitalize()


def _format_anchor(record_type: type[Record]) -> str:
    return _format_title(record_type).lower().replace(" ", "-")


def _format_link(record_type: type[Record]) -> str:
    return f"[{_format_title(record_type).lower()}](#{_format_anchor(record_type)})"


def render_methods_page() -> Iterator[str]:
    yield "# CXL methods and functions"
    yield "A method gives null for a null receiver unless its row says otherwise. Results are shown as JSON."
    for heading, methods in builtins.METHOD_GROUPS.items():
        yield f"## {heading}"
        rows = ((method.receiver.label, *_format_function_row(method)) for method in methods)
        yield _format_table(("On", "Method", "Meaning", "Example", "Gives"), rows)
    example_rows_text = ", ".join(f"({row['amount']}, {row['qty']})" for row in builtins.EXAMPLE_ROWS)
    for heading, functions, grouping_description in (
        ("Aggregate functions", builtins.AGGREGATE_BY_NAME, "as one group"),
        ("`$window` functions", builtins.WINDOW_FUNCTION_BY_NAME, "as one partition, and give each row's value"),
    ):
        yield f"## {heading}"
        yield f"The examples run over three rows of (`amount`, `qty`), {example_rows_text}, {grouping_description}."
        yield _format_table(("Function", "Meaning", "Example", "Gives"), map(_format_function_row, functions.values()))
    yield "## Built-in variables"
    variable_rows = (
        (f"`${scope}.{name}`", str(variable.type), variable.doc)
        for scope, scope_variables in builtins.BUILTIN_VARIABLES.items()
        for name, variable in scope_variables.items()
    )
    yield _format_table(("Variable", "Type", "Meaning"), variable_rows)


def _format_function_row(function: builtins.BuiltinFunction) -> tuple[str, ...]:
    return f"`{function.signature}`", function.doc, f"`{function.example}`", f"`{function.example_result}`"


def render_diagnostics_page() -> Iterator[str]:
    yield "# Diagnostics"
    yield unwrap_paragraphs(
        """`clinker explain --code CODE` prints any of these. A code with a number is the one that upstream gives the
        same mistake. To silence a warning, put `# clinker: ignore[CODE]` on its line or on the line above."""
    )
    for rule in list_rules():
        yield f"## {rule.code}"
        yield f"**{rule.title}** ({rule.severity.name.lower()}). {rule.explanation}"


def render_differences_page() -> Iterator[str]:
    yield "# Differences from upstream"
    yield unwrap_paragraphs(
        f"""Upstream is Clinker's own engine, `rustpunk/clinker` at commit `{UPSTREAM_COMMIT}`. Where a pipeline's text
        or data shows that upstream would treat it differently, the editor, `clinker check --data` and a run give the
        warning `not-portable`. Each id links to a runnable [example](conformance.md)."""
    )
    yield "## What our engine does not run"
    yield "These check clean. A run stops before it reads or writes, with exit code 1, and names the feature's line."
    yield _format_table(
        ("Feature", "Asked for by"),
        ((feature.description, feature.trigger_description) for feature in UNSUPPORTED_FEATURES),
    )
    yield "## Settings that it ignores"
    yield "These change no row. A run gives a warning and continues."
    yield _format_table(
        ("Setting", "Asked for by"),
        ((feature.description, feature.trigger_description) for feature in IGNORED_FEATURES),
    )
    yield "## What it does differently"
    yield _format_table(("Topic", "Id", "Here", "Upstream"), map(_format_difference_row, list_differences()))


def _format_difference_row(difference: Difference) -> tuple[str, ...]:
    example_link = f"[{difference.id}](../tests/conformance/differences/{difference.id}.case)"
    return difference.topic, example_link, difference.local, f"{difference.upstream} {difference.rewrite}"


def _format_table(column_titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table_rows = (column_titles, ["---"] * len(column_titles), *rows)
    return "\n".join(
        "| " + " | ".join(unwrap_paragraphs(cell).replace("|", "\\|") for cell in row) + " |" for row in table_rows
    )


if __name__ == "__main__":
    for path, text in render_pages().items():
        path.write_text(text, "utf-8")
