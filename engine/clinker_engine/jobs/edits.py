"""Edits to a job's YAML that preserve its comments and layout."""

from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence


def create_key_insertion(mapping: YamlMapping, *entry_texts: str) -> Edit:
    """The edit that inserts one-line `key: value` entries at the start of a non-empty mapping."""
    first_key_span = next(iter(mapping.entries.values())).key.span
    separator = (
        ", "
        if mapping.is_flow
        else first_key_span.file.newline + " " * first_key_span.file.get_position(first_key_span.start).column
    )
    return Edit(
        first_key_span._replace(relative_end=first_key_span.relative_start),
        "".join(entry_text + separator for entry_text in entry_texts),
    )


def get_item_lines_span(item: YamlNode) -> Span:
    """The lines of a block list item, including the comments directly above it and excluding the last line break."""
    file = item.span.file
    first_line_index = file.get_position(item.span.start).line
    while first_line_index and not file.get_line(first_line_index).lstrip().startswith("-"):
        first_line_index -= 1
    # A `#` that is indented more than the dash belongs to the previous item, and may be the text of a block scalar.
    comment_prefix_length = file.get_line(first_line_index).find("-") + 1
    while first_line_index and file.get_line(first_line_index - 1)[:comment_prefix_length].lstrip().startswith("#"):
        first_line_index -= 1
    last_line_index = file.get_position(_find_text_end(item) - 1).line
    while not file.get_line(last_line_index).strip():
        last_line_index -= 1
    return Span.from_offsets(
        file,
        file.line_starts[first_line_index],
        file.line_starts[last_line_index] + len(file.get_line(last_line_index)),
    )


def is_movable(sequence: YamlSequence, *items: YamlNode) -> bool:
    """Whether `items` are on lines of their own, and define no anchor that an alias could depend on."""
    return not sequence.is_flow and all(
        sequence.span.start <= item.span.start and "&" not in item.span.text.replace("&&", "") for item in items
    )


def create_move_above_edits(item: YamlNode, target_item: YamlNode) -> tuple[Edit, Edit]:
    item_span, target_span = get_item_lines_span(item), get_item_lines_span(target_item)
    file = item_span.file
    newline_length = 2 if file.text.endswith("\r\n", 0, item_span.start) else 1
    return (
        Edit(target_span._replace(relative_end=target_span.relative_start), item_span.text + file.newline),
        Edit(item_span._replace(relative_start=item_span.relative_start - newline_length), ""),
    )


def create_item_insertion(sequence: YamlSequence, item_text: str, next_item: YamlNode | None) -> Edit:
    """The edit that inserts `item_text` into a block list: above `next_item`, or at the end if that is None."""
    neighbor_span = get_item_lines_span(next_item or sequence.items[-1])
    item_line = " " * neighbor_span.file.get_position(sequence.span.start).column + f"- {item_text}"
    if next_item:
        return Edit(
            neighbor_span._replace(relative_end=neighbor_span.relative_start), item_line + neighbor_span.file.newline
        )
    return Edit(
        neighbor_span._replace(relative_start=neighbor_span.relative_end), neighbor_span.file.newline + item_line
    )


def _find_text_end(node: YamlNode) -> int:
    """The end offset of the node's own text. A block collection's span also covers the comments after it."""
    if isinstance(node, YamlScalar) or node.is_flow:
        return node.span.end
    if isinstance(node, YamlSequence):
        return max(_find_text_end(item) for item in node.items)
    return max(max(key.span.end, _find_text_end(value)) for key, value in node.entries.values())
