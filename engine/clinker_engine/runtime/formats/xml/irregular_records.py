"""Applies templates to XML records of any structure, one element at a time.

The rows of `split_to_rows` depend on a whole record, so there a template is a record.
"""

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.xml.cells import pivot_cells
from clinker_engine.runtime.formats.xml.references import decode_references
from clinker_engine.runtime.formats.xml.templates import (
    MAX_CACHED_TEMPLATES,
    TemplateRows,
    XmlTemplate,
    XmlTemplateCache,
)
from clinker_engine.runtime.formats.xml.tokens import (
    TokenContext,
    UnsupportedXmlError,
    XmlTokenizer,
    XmlTokens,
)
from clinker_engine.runtime.values.containers import get_item_row_indexes
from clinker_engine.runtime.values.masks import make_mask, make_row_indexes, set_null_unless

_TEMPLATE_CELL_SCHEMA = pl.Schema(
    {
        "template": pl.Int64,
        "row_offset": pl.Int64,
        "field_id": pl.UInt32,
        "is_array_item": pl.Boolean,
        "token_offset": pl.Int64,
        "attribute_offset": pl.Int64,
        "occurrence_number": pl.Int64,
    }
)


class IrregularRecordReader:
    def __init__(self, declaration: SourceDeclaration, template_cache: XmlTemplateCache) -> None:
        self._declaration = declaration
        self._get_template = template_cache.get_template
        self._tokenizer = XmlTokenizer()

    def read(self, data: bytes) -> TemplateRows:
        """`data` is as for `XmlTokenizer.tokenize`. Raises `UnsupportedXmlError` if a record needs the parser."""
        tokens = self._tokenizer.tokenize(data)
        match_templates = self._match_records if self._declaration.config.split_to_rows else self._match_elements
        matches, template_by_key = match_templates(tokens)
        first_match_indexes = matches["token"].search_sorted(tokens.record_start_indexes)
        matches = matches.with_columns(record=make_mask(first_match_indexes, matches.height).cum_sum() - 1)
        record_row_counts = (
            matches["template"]
            .gather(first_match_indexes)
            .replace_strict(
                {key: template.row_count for key, template in template_by_key.items()}, return_dtype=pl.Int64
            )
        )
        field_id_by_name: dict[str, int] = {}
        template_cell_rows = [
            (key, cell.row_offset, field_id_by_name.setdefault(cell.field_name, len(field_id_by_name)), *cell[2:])
            for key, template in template_by_key.items()
            for cell in template.cells
        ]
        cells = matches.join(
            pl.DataFrame(template_cell_rows, _TEMPLATE_CELL_SCHEMA, orient="row"),
            on="template",
            maintain_order="left_right",
        )
        row_indexes = (record_row_counts.cum_sum() - record_row_counts).gather(cells["record"]) + cells["row_offset"]
        cells = pl.DataFrame(
            {
                "row": row_indexes,
                "field_id": cells["field_id"],
                "is_array_item": cells["is_array_item"],
                "value": _get_cell_values(cells, tokens),
            }
        )
        return TemplateRows(
            pivot_cells(cells, list(field_id_by_name), int(record_row_counts.sum()), self._declaration),
            lambda: tokens.get_record_line_offsets().gather(get_item_row_indexes(record_row_counts)),
        )

    def _match_elements(self, tokens: XmlTokens) -> tuple[pl.DataFrame, dict[int, XmlTemplate]]:
        """Each match has its `template`, and the index of its first `token`."""
        matches = pl.DataFrame({"template": tokens.context_keys, "token": make_row_indexes(len(tokens.context_keys))})
        template_by_key = {
            key: self._get_element_template(context)
            for key, context in tokens.context_by_key.items()
            if context.tag.depth_change >= 0
        }
        return matches.filter(tokens.is_element_start), template_by_key

    def _get_element_template(self, context: TokenContext) -> XmlTemplate:
        opening_tags = "".join(f"<{name}>" for name in context.ancestor_names)
        closing_tags = "".join(f"</{name}>" for name in reversed(context.ancestor_names))
        element_skeleton = context.skeleton + f"</{context.tag.name}>" * context.tag.depth_change
        if context.ancestor_names and self._get_template(opening_tags + closing_tags, 0).cells:
            raise UnsupportedXmlError  # The parent's template has a null cell, which is right only without children.
        return self._get_template(opening_tags + element_skeleton + closing_tags, len(context.ancestor_names))

    def _match_records(self, tokens: XmlTokens) -> tuple[pl.DataFrame, dict[int, XmlTemplate]]:
        record_start_indexes = tokens.record_start_indexes
        skeleton_by_key = {key: context.skeleton for key, context in tokens.context_by_key.items()}
        token_counts = record_start_indexes.shift(-1, fill_value=len(tokens.context_keys)) - record_start_indexes
        token_skeletons = tokens.context_keys.replace_strict(skeleton_by_key, return_dtype=pl.String)
        skeletons = values.make_arrays(token_skeletons, token_counts).list.join("")
        distinct_skeletons = skeletons.unique()
        if len(distinct_skeletons) > MAX_CACHED_TEMPLATES:
            raise UnsupportedXmlError
        template_ids = skeletons.cast(pl.Enum(distinct_skeletons)).to_physical().cast(pl.Int64)
        matches = pl.DataFrame({"template": template_ids, "token": record_start_indexes})
        return matches, {index: self._get_template(skeleton, 0) for index, skeleton in enumerate(distinct_skeletons)}


def _get_cell_values(cells: pl.DataFrame, tokens: XmlTokens) -> pl.Series:
    texts = tokens.texts.gather(cells["token"] + cells["token_offset"])
    if len(tokens.attribute_values):
        attribute_values = set_null_unless(tokens.attribute_values, tokens.attribute_values != "")
        attribute_indexes = tokens.attribute_start_indexes.gather(cells["token"]) + cells["attribute_offset"]
        texts = values.coalesce(texts, attribute_values.gather(attribute_indexes))
    return values.choose(cells["occurrence_number"].is_null(), decode_references(texts), cells["occurrence_number"])
