"""The edits that format a file's CXL. Text outside the CXL, and CXL with a syntax error, is unchanged."""

import re
from collections.abc import Iterator
from itertools import pairwise

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, has_syntax_error
from clinker_engine.cxl.formatter import FormattedToken, format_tokens
from clinker_engine.shapes import CodeShape, Shape

_WORD_WITH_PLACEHOLDER_PATTERN = re.compile(rf"(?:\b\w+)?(?:{PLACEHOLDER_PATTERN.pattern}\w*)+")


def compute_format_edits(analysis: Analysis, target_span: Span | None = None) -> list[Edit]:
    """Minimal, sorted edits that preserve the cursor position. With `target_span`, only those that overlap it."""
    target_span = target_span or Span.from_offsets(analysis.file, 0, len(analysis.file.text))
    if analysis.kind is FileKind.CXL:
        edits = list(compute_cxl_file_edits(analysis.file))
    else:
        root = analysis.document.root if analysis.document else None
        scalars = dict.fromkeys(iter_cancellable(find_cxl_scalars(root, analysis.shape, target_span)))
        edits = [edit for scalar in iter_cancellable(scalars) for edit in _compute_scalar_edits(scalar)]
    effective_edits = (edit for edit in edits if edit.text != edit.span.text and edit.span.overlaps(target_span))
    return sorted(effective_edits, key=lambda edit: (edit.span.start, edit.span.end))


def find_cxl_scalars(node: YamlNode | None, shape: Shape[object] | None, target_span: Span) -> Iterator[YamlScalar]:
    """The CXL scalars under the YAML `node`, even if their pipeline node has errors."""
    if node is None or shape is None or not node.span.overlaps(target_span):
        return
    shape = shape.resolve_alternative(node)
    if isinstance(node, YamlMapping):
        for name, entry in node.entries.items():
            yield from find_cxl_scalars(entry.value, shape.get_child_shape(name), target_span)
    elif isinstance(node, YamlSequence):
        for item in node.items:
            yield from find_cxl_scalars(item, shape.get_child_shape(None), target_span)
    elif isinstance(shape, CodeShape) and shape.language == "CXL":
        yield node


def compute_cxl_file_edits(file: SourceFile) -> Iterator[Edit]:
    fragment = Fragment.from_file(file)
    if (tokens := format_tokens(fragment.text)) is None:
        return
    text_length = len(file.text)
    yield Edit(fragment.get_span(0, tokens[0].start if tokens else text_length), "")
    if tokens:
        yield from _compute_token_edits(fragment, tokens, "")
        yield Edit(fragment.get_span(tokens[-1].end, text_length), file.newline)


def _compute_scalar_edits(scalar: YamlScalar) -> Iterator[Edit]:
    """A placeholder may expand to part of a token or to several, so no edit splits a word that contains one."""
    if has_syntax_error(scalar):
        return
    scalar_span = scalar.span
    placeholder_ranges = (
        [match.span() for match in _WORD_WITH_PLACEHOLDER_PATTERN.finditer(scalar_span.text)]
        if "$" in scalar_span.text
        else []
    )
    for edit in _compute_unfiltered_scalar_edits(scalar):
        edit_start = edit.span.relative_start - scalar_span.relative_start
        edit_end = edit.span.relative_end - scalar_span.relative_start
        if edit_start <= edit_end and not any(
            start < edit_end and edit_start < end for start, end in placeholder_ranges
        ):
            yield edit


def _compute_unfiltered_scalar_edits(scalar: YamlScalar) -> Iterator[Edit]:
    is_block_scalar = scalar.style == "|"
    if not (tokens := format_tokens(scalar.text, is_block_scalar=is_block_scalar)):
        return
    if is_block_scalar:
        first_token_span = scalar.get_span(tokens[0].start, tokens[0].end)
        yield from _compute_token_edits(
            scalar, tokens, " " * first_token_span.file.get_position(first_token_span.start).column
        )
        return
    # In other scalar styles, YAML folds line breaks, and a new space may require quotes.
    for previous_token, token in pairwise(tokens):
        gap_span = _get_gap_span(scalar, previous_token, token)
        is_on_one_line = not gap_span.text.strip(" \t") and "\n" not in token.leading_whitespace
        if (
            is_on_one_line
            and scalar.create_edit(previous_token.end, token.start, token.leading_whitespace).span != scalar.span
        ):
            yield Edit(gap_span, token.leading_whitespace)


def _compute_token_edits(fragment: Fragment, tokens: list[FormattedToken], indentation: str) -> Iterator[Edit]:
    newline = fragment.span.file.newline
    for previous_token, token in zip([None, *tokens], tokens, strict=False):
        if previous_token and fragment.text[previous_token.end : token.start] != token.leading_whitespace:
            newline_count = token.leading_whitespace.count("\n")
            yield Edit(
                _get_gap_span(fragment, previous_token, token),
                newline * newline_count + indentation * bool(newline_count) + token.leading_whitespace[newline_count:],
            )
        if fragment.text[token.start : token.end] != token.text:
            yield Edit(fragment.get_span(token.start, token.end), token.text)


def _get_gap_span(fragment: Fragment, previous_token: FormattedToken, token: FormattedToken) -> Span:
    previous_span = fragment.get_span(previous_token.start, previous_token.end)
    token_span = fragment.get_span(token.start, token.end)
    return Span(previous_span.region, previous_span.relative_end, token_span.relative_start)
