"""The XML encoder. It writes no XML declaration and no indentation."""

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.read_options import XML_NAME_PATTERN
from clinker_engine.pipeline.endpoints.sink_config import ValueJoin, XmlSinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import XML_LONG_FLOAT, XML_OUTPUT_WHITESPACE
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.writing.column_tree import TEXT_KEY, ColumnBranch, ColumnTree
from clinker_engine.runtime.formats.writing.encoder import (
    EncodeError,
    FormatEncoder,
    map_item_errors_to_rows,
    raise_on_invalid_rows,
)
from clinker_engine.runtime.values.containers import get_item_counts, get_item_row_indexes
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.text import concat_strings

_TEXT_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_ATTRIBUTE_ENTITIES = _TEXT_ENTITIES | {"\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
_ILLEGAL_CHARACTER_PATTERN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_SPECIAL_CHARACTER_PATTERN = r"""[\x00-\x1f&<>"'\ufffe\uffff]"""
_OUTER_WHITESPACE_OR_CR_PATTERN = r"^[ \t\n]|[ \t\n]$|\r"
_MAX_UPSTREAM_FLOAT_TEXT_BYTES = 128
_INVALID_NAME_MESSAGE = "is not a valid XML name. Rename it, with `mapping` if it is a column."


class XmlEncoder(FormatEncoder):
    """Names and texts are series, and one of length 1 is broadcast to every row. A null text is omitted."""

    can_encode_rows_in_advance = True

    def __init__(self, config: XmlSinkConfig) -> None:
        self._config = config
        self._options = config.options
        self._preserves_nulls = config.preserve_nulls
        self._attribute_prefix = str(config.options.attribute_prefix)
        self._value_join_by_column = {str(join.field): join for join in config.join_values}

    def encode_prologue(self, is_first_file: bool) -> bytes:
        return f"<{_to_validated_name_series(self._options.root_element)[0]}>".encode()

    def encode_epilogue(self, is_empty: bool) -> bytes:
        return f"</{self._options.root_element}>".encode()

    def encode_rows(self, batch: Batch) -> pl.Series:
        tree = ColumnTree(batch, self._config, allows_mixed_content="xml" in self.source_formats)
        name = _to_validated_name_series(self._options.record_element)[0]
        attributes, content = self._encode_children(tree, tree.root)
        return concat_strings(f"<{name}", attributes, ">", content, f"</{name}>")

    def _encode_children(self, tree: ColumnTree, branch: ColumnBranch) -> tuple[pl.Series, pl.Series]:
        """Return the attributes and the content of the element for `branch`."""
        attribute_branches = {
            key: child
            for key, child in branch.children.items()
            if self._attribute_prefix and key.startswith(self._attribute_prefix)
        }
        element_branches = {key: child for key, child in branch.children.items() if key not in attribute_branches}
        attributes = [self._encode_column_attribute(tree, key, child) for key, child in attribute_branches.items()]
        elements = [self._encode_column_element(tree, key, child) for key, child in element_branches.items()]
        return (
            tree.join_in_record_order(list(attribute_branches.values()), attributes, ""),
            tree.join_in_record_order(list(element_branches.values()), elements, ""),
        )

    def _encode_column_attribute(self, tree: ColumnTree, key: str, branch: ColumnBranch) -> pl.Series:
        if branch.column_name is None or branch.children:
            raise EncodeError(
                f"`{key}` is an attribute, so `{list(branch.iter_column_names())[-1]}` cannot be inside it."
            )
        return _encode_attribute(
            _to_validated_name_series(key.removeprefix(self._attribute_prefix)),
            tree.batch.get_column(branch.column_name),
            branch.column_name,
        )

    def _encode_column_element(self, tree: ColumnTree, key: str, branch: ColumnBranch) -> pl.Series:
        if key == TEXT_KEY and branch.column_name is not None and not branch.children:
            return self._escape_content(tree.batch.get_column(branch.column_name), branch.column_name)
        element_texts = None
        if branch.column_name is not None:
            column = tree.batch.get_column(branch.column_name)
            value_join = self._value_join_by_column.get(branch.column_name) or ValueJoin()
            element_name = _to_validated_name_series(value_join.repeat_as or key)
            element_texts = self._encode_values_as_elements(element_name, column, branch.column_name)
            if (null_mask := tree.get_preserved_null_mask(branch.column_name)) is not None:
                element_texts = ("<" + element_name + "/>").zip_with(null_mask, element_texts)
            if value_join.wrap_in:
                element_texts = _wrap_in_tags(
                    _to_validated_name_series(value_join.wrap_in),
                    "",
                    set_null_unless(element_texts, values.is_true(element_texts != "")),
                )
            if not branch.children:
                return element_texts
        attributes, content = self._encode_children(tree, branch)
        has_children = (attributes != "") | (content != "")
        if branch.column_name is not None:
            direct_texts = self._escape_content(
                set_null_unless(tree.batch.get_column(branch.column_name), has_children), branch.column_name
            )
            content = direct_texts.fill_null("") + content
        parent_element = _wrap_in_tags(
            _to_validated_name_series(key), attributes, set_null_unless(content, has_children)
        )
        return parent_element if element_texts is None else parent_element.fill_null(element_texts)

    def _escape_content(self, column: pl.Series, column_name: str) -> pl.Series:
        """Escape an element's text, including the white space that a parser would trim or normalize."""
        texts = _escape_text(column, _TEXT_ENTITIES, column_name)
        values_by_kind = values.split_by_kind(column)
        if Kind.FLOAT in values_by_kind:
            float_texts = set_null_unless(texts, values_by_kind[Kind.FLOAT].is_not_null())
            if (float_texts.str.len_bytes() > _MAX_UPSTREAM_FLOAT_TEXT_BYTES).any():
                report_difference(XML_LONG_FLOAT, self._config.type.span)
        if Kind.STRING not in values_by_kind or not texts.str.contains(_OUTER_WHITESPACE_OR_CR_PATTERN).any():
            return texts
        report_difference(
            XML_OUTPUT_WHITESPACE, self._config.type.span, detail=f"A value of `{column_name}` has white space."
        )
        texts = texts.str.replace_all("\r", "&#13;", literal=True)
        for character in " \t\n":
            texts = texts.str.replace_all(f"^{character}|{character}$", f"&#{ord(character)};")
        return texts

    def _encode_values_as_elements(self, element_names: pl.Series, column: pl.Series, column_name: str) -> pl.Series:
        """Encode a scalar or a map as one element, and an array as one element for each item."""
        element_texts = values.make_nulls(len(column), Kind.STRING)
        for kind, kind_values in values.split_by_kind(column).items():
            if kind is Kind.ARRAY:
                encoded_texts = self._encode_arrays(element_names, kind_values, column_name)
            elif kind is Kind.MAP:
                encoded_texts = self._encode_maps(element_names, kind_values, column_name)
            else:
                encoded_texts = _wrap_in_tags(element_names, "", self._escape_content(kind_values, column_name))
            element_texts = values.coalesce(encoded_texts, element_texts)
        return element_texts

    def _encode_container_items(self, element_names: pl.Series, column: pl.Series, column_name: str) -> pl.Series:
        element_texts = self._encode_values_as_elements(element_names, column, column_name)
        return values.coalesce(element_texts, "<" + element_names + "/>") if self._preserves_nulls else element_texts

    def _encode_arrays(self, element_names: pl.Series, arrays: pl.Series, column_name: str) -> pl.Series:
        item_counts, items = get_item_counts(arrays), values.flatten(arrays)
        with map_item_errors_to_rows(item_counts):
            if (nested_arrays := values.split_by_kind(items).get(Kind.ARRAY)) is not None:
                raise_on_invalid_rows(
                    nested_arrays.is_not_null(),
                    f"`{column_name}` holds an array in an array, which XML cannot represent.",
                )
            return _concat_by_row(
                self._encode_container_items(
                    element_names
                    if len(element_names) == 1
                    else element_names.gather(get_item_row_indexes(item_counts)),
                    items,
                    column_name,
                ),
                item_counts,
            )

    def _encode_maps(self, element_names: pl.Series, maps: pl.Series, column_name: str) -> pl.Series:
        entry_counts, (keys, entry_values) = get_item_counts(maps), values.flatten_entries(maps)
        is_text = keys == TEXT_KEY
        is_attribute = keys.str.starts_with(self._attribute_prefix) & bool(self._attribute_prefix) & ~is_text
        is_element = ~is_text & ~is_attribute
        keys = keys.str.strip_prefix(self._attribute_prefix).zip_with(is_attribute, keys)
        with map_item_errors_to_rows(entry_counts):
            invalid_keys = [key for key in keys.unique() if not XML_NAME_PATTERN.fullmatch(key)]
            raise_on_invalid_rows(
                keys.is_in(invalid_keys) & ~is_text,
                f"The key `{{value}}` in `{column_name}` {_INVALID_NAME_MESSAGE}",
                keys,
            )
            attributes = _encode_attribute(keys, set_null_unless(entry_values, is_attribute), column_name)
            elements = set_null_unless(
                self._encode_container_items(keys, set_null_unless(entry_values, is_element), column_name), is_element
            )
            content = values.coalesce(
                self._escape_content(set_null_unless(entry_values, is_text), column_name), elements
            )
        return _wrap_in_tags(
            element_names, _concat_by_row(attributes, entry_counts), _concat_by_row(content, entry_counts)
        )


def _to_validated_name_series(name: str) -> pl.Series:
    if not XML_NAME_PATTERN.fullmatch(name):
        raise EncodeError(f"`{name}` {_INVALID_NAME_MESSAGE}")
    return pl.Series([str(name)])


def _concat_by_row(texts: pl.Series, item_counts: pl.Series) -> pl.Series:
    return values.make_arrays(texts.fill_null(""), item_counts).list.join("")


def _wrap_in_tags(names: pl.Series, attributes: pl.Series | str, content: pl.Series) -> pl.Series:
    paired_tags = concat_strings("<" + names, attributes, ">", content, "</" + names + ">")
    is_empty = values.is_true(content == "")
    return (
        concat_strings("<" + names, attributes, "/>").zip_with(is_empty, paired_tags) if is_empty.any() else paired_tags
    )


def _encode_attribute(attribute_names: pl.Series, column: pl.Series, column_name: str) -> pl.Series:
    return concat_strings(" " + attribute_names + '="', _escape_text(column, _ATTRIBUTE_ENTITIES, column_name), '"')


def _escape_text(column: pl.Series, entity_by_character: dict[str, str], column_name: str) -> pl.Series:
    values_by_kind = values.split_by_kind(column)
    for kind in values_by_kind.keys() & {Kind.ARRAY, Kind.MAP}:
        raise_on_invalid_rows(
            values_by_kind[kind].is_not_null(), f"`{column_name}` holds an array or a map where XML allows only text."
        )
    texts = values.to_text(column)
    if Kind.STRING not in values_by_kind or not texts.str.contains(_SPECIAL_CHARACTER_PATTERN).any():
        return texts
    raise_on_invalid_rows(
        texts.str.contains(_ILLEGAL_CHARACTER_PATTERN),
        f"`{column_name}` holds a control character, which XML does not allow.",
    )
    return texts.str.replace_many(entity_by_character)
