"""Finds whitespace that libyaml accepts and upstream's parser rejects."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.differences import MISSING_YAML_SPACE, UNDERINDENTED_CONTINUATION
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.tree import ParsedRegion, YamlScalar, to_double_quoted

_CONTINUATION_LINE_PATTERN = re.compile(r"\n( *)(\t*[^\s]\S*)")
_COMMENT_START_PATTERN = re.compile(r"(?<!\S)#")
_EMPTY_BLOCK_SCALAR_PATTERN = re.compile(
    r"[|>][-+]?(?P<width>[1-9]?)[^\n]*\n(?P<blank_lines>(?: *\r?\n)*)(?P<indent> *)(?:(?P<tab>\t[ \t]*)|(?P<comment>#))"
)
# In each alternative, the named group is where upstream requires a space.
_MISSING_SPACE_PATTERN = re.compile(
    r"""
    : (?P<tab>\t) (?=[A-Za-z0-9_-])
  | ["'\[\]{},|>] (?P<comment>) \#
  | - (?<=[ \t\[,]-) (?P<dash>) [,\]}]
  | \n (?P<blank>[ ]*\t[ \t]*) (?=\r?\n)
    """,
    re.VERBOSE,
)
# Without a tab, `_MISSING_SPACE_PATTERN` matches only where one of these does. They scan text ten times faster.
_UNSPACED_COMMENT_PATTERN, _UNSPACED_DASH_PATTERN = re.compile(r"#(?<=\S#)"), re.compile(r"-[,\]}]")


def check_quoted_scalar_indentation(
    region: ParsedRegion, start: int, end: int, parent_indent: int, *, is_mapping_value: bool
) -> Iterator[Diagnostic]:
    """For the quoted scalar from `start` to `end`, whose key or dash is at the column `parent_indent`."""
    line_matches = _CONTINUATION_LINE_PATTERN.finditer(region.source_map.text, start, end - 1)
    return _diagnose_underindented_lines(
        region,
        [line_match for line_match in line_matches if len(line_match[1]) <= parent_indent + is_mapping_value],
        parent_indent,
    )


def check_flow_collection_indentation(
    region: ParsedRegion, start: int, end: int, parent_indent: int, scalars: list[YamlScalar]
) -> Iterator[Diagnostic]:
    """For the flow collection from `start` to `end`. After a plain scalar, tokens of other kinds may start at
    `parent_indent`.
    """
    plain_scalar_starts = {scalar.source_start for scalar in scalars if not scalar.style}
    first_plain_start = min(plain_scalar_starts, default=end)
    underindented_matches = []
    for line_match in _CONTINUATION_LINE_PATTERN.finditer(region.source_map.text, start, end - 1):
        offset = line_match.start(2)
        allows_parent_indent = (
            offset > first_plain_start and offset not in plain_scalar_starts and line_match[2][0] != "\t"
        )
        is_underindented = (
            len(line_match[1]) <= parent_indent - allows_parent_indent and line_match[2].lstrip()[0] not in "#]}"
        )
        if is_underindented and not _find_enclosing_scalar(scalars, offset):
            underindented_matches.append(line_match)
    return _diagnose_underindented_lines(region, underindented_matches, parent_indent)


def _diagnose_underindented_lines(
    region: ParsedRegion, line_matches: list[re.Match[str]], parent_indent: int
) -> Iterator[Diagnostic]:
    if line_matches and not region.has_syntax_error:
        edits = tuple(
            Edit(region.get_span(*line_match.span(1)), " " * (parent_indent + 2)) for line_match in line_matches
        )
        yield UNDERINDENTED_CONTINUATION.create_diagnostic(
            region.get_span(*line_matches[0].span(2)), Fix("Indent the value's lines", edits)
        )


def check_empty_block_scalar(region: ParsedRegion, start: int, parent_indent: int) -> Iterator[Diagnostic]:
    """For the block scalar without content at `start`, whose key or dash is at the column `parent_indent`.

    Upstream rejects a tab in the indentation of its first line, and a comment that is indented like content but less
    than a blank line above it.
    """
    match = _EMPTY_BLOCK_SCALAR_PATTERN.match(region.source_map.text, start)
    if not match or region.has_syntax_error:
        return
    if (
        match["tab"]
        and not match["blank_lines"]
        and len(match["indent"]) < (parent_indent + int(match["width"]) if match["width"] else 1)
    ):
        fix = Fix("Remove the tab", (Edit(region.get_span(match.start("indent"), match.end("tab")), ""),))
    elif (
        match["comment"]
        and not match["width"]
        and parent_indent < len(match["indent"]) < max(map(len, match["blank_lines"].splitlines()), default=0)
    ):
        blank_lines = match["blank_lines"].replace(" ", "")
        fix = Fix(
            "Remove the spaces of the blank lines", (Edit(region.get_span(*match.span("blank_lines")), blank_lines),)
        )
    else:
        return
    yield MISSING_YAML_SPACE.create_diagnostic(region.get_span(start, start + 1), fix)


def check_missing_spaces(region: ParsedRegion, scalars: list[YamlScalar]) -> Iterator[Diagnostic]:
    """`scalars` are those of `region`, in the order of the text."""
    text = region.source_map.text
    may_match = "\t" in text or _UNSPACED_COMMENT_PATTERN.search(text) or _UNSPACED_DASH_PATTERN.search(text)
    for match in _MISSING_SPACE_PATTERN.finditer(text) if may_match and not region.has_syntax_error else ():
        group_name = match.lastgroup or ""
        start, end = match.span(group_name)
        scalar = _find_enclosing_scalar(scalars, start)
        if group_name == "blank":
            if scalar and _is_tab_in_block_indentation(text, scalar, match):
                yield MISSING_YAML_SPACE.create_diagnostic(
                    region.get_span(scalar.source_start, scalar.source_start + 1),
                    Fix("Remove the tab", (Edit(region.get_span(start, end), ""),)),
                )
        elif group_name == "dash":
            if (
                (dash_scalar := _find_previous_scalar(scalars, start))
                and dash_scalar.source_end == start
                and dash_scalar.in_flow
            ):
                fix = Fix("Put it in quotes", (Edit(dash_scalar.span, to_double_quoted(dash_scalar.span.text)),))
                yield MISSING_YAML_SPACE.create_diagnostic(dash_scalar.span, fix)
        elif scalar is None or (
            group_name == "comment" and scalar.style in ("|", ">") and start == scalar.source_start + 1
        ):
            previous_scalar = _find_previous_scalar(scalars, start)
            line_start = max(text.rfind("\n", 0, start) + 1, previous_scalar.source_end if previous_scalar else 0)
            if not _COMMENT_START_PATTERN.search(text, line_start, start):
                fix = Fix("Use a space", (Edit(region.get_span(start, end), " "),))
                yield MISSING_YAML_SPACE.create_diagnostic(region.get_span(start - 1, end + 1), fix)


def _find_enclosing_scalar(scalars: list[YamlScalar], offset: int) -> YamlScalar | None:
    """The scalar that has `offset` in its interior."""
    index = bisect_right(scalars, offset, key=attrgetter("source_end"))
    return scalars[index] if index < len(scalars) and scalars[index].source_start < offset else None


def _find_previous_scalar(scalars: list[YamlScalar], offset: int) -> YamlScalar | None:
    """The last scalar that ends at or before `offset`."""
    index = bisect_right(scalars, offset, key=attrgetter("source_end"))
    return scalars[index - 1] if index else None


def _is_tab_in_block_indentation(text: str, scalar: YamlScalar, blank_line_match: re.Match[str]) -> bool:
    """Whether the tab of `blank_line_match` lies left of the content of a block scalar that continues below it."""
    if scalar.style not in ("|", ">") or not text[blank_line_match.end() : scalar.source_end].strip():
        return False
    first_line_match = _CONTINUATION_LINE_PATTERN.search(text, scalar.source_start, scalar.source_end)
    return first_line_match is not None and blank_line_match["blank"].index("\t") < len(first_line_match[1])
