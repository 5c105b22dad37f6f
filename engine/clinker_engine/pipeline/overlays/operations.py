"""The shapes of the operations under `overrides`."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlNode
from clinker_engine.pipeline.compositions.call import SETTING_VALUES_SHAPE
from clinker_engine.pipeline.endpoints.source_config import SOURCE_COLUMN_NAME_SHAPE
from clinker_engine.pipeline.file import NODE_SHAPE
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE
from clinker_engine.pipeline.overlays import rules
from clinker_engine.pipeline.overlays.patches import INPUT_PATH_HINT, ColumnChange, create_change_or_remove_shape
from clinker_engine.pipeline.scalar_styles import check_variant_scalar_styles
from clinker_engine.shapes import (
    TEXT,
    ChoiceShape,
    CodeShape,
    MapOf,
    Record,
    ReferenceKind,
    SpannedString,
    TextShape,
    Variant,
    key,
    optional,
)

NODE_NAME_SHAPE = TextShape(ReferenceKind.NODE)
OUTPUT_PATH_HINT = "To give each channel its own output, write `{channel}` in the sink's `path` in the pipeline."
INSERT_POSITION_KEYS = ("after", "before", "input")


class OverlayOperation(Record):
    """One change to the pipeline's nodes. Its `op` decides which other keys it takes."""

    op = key(
        ChoiceShape(
            {
                "add": "Add a node, or a call of a composition.",
                "remove": "Remove a node, and rewire the nodes that read it.",
                "bypass": "Remove a node that has one input and one reader, and connect the two.",
                "replace": "Replace a node with another of the same name.",
                "set": "Replace a node's CXL.",
                "patch_schema": "Change a source's columns.",
            }
        ),
        "What the operation does.",
    )


class AddOperation(OverlayOperation):
    """Adds a node, or a call of a composition."""

    node = key(NODE_SHAPE, "The node to add.", default=None)
    composition = key(
        TextShape(ReferenceKind.FILE),
        "A `.comp.yaml` file to call, relative to the pipeline's directory.",
        default=None,
    )
    alias = key(TEXT, "The name of that call.", default=None)
    config = optional(SETTING_VALUES_SHAPE, "Values for that call's settings.")
    after = key(NODE_NAME_SHAPE, "Insert the new node between this node and all of its readers.", default=None)
    before = key(NODE_NAME_SHAPE, "Insert the new node between this node and its input.", default=None)
    input = key(INPUT_NAME_SHAPE, "The node that the new node reads. Its other readers are unchanged.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        create_error = rules.FAILED_OPERATION.create_diagnostic
        position_keys = [key_name for key_name in INSERT_POSITION_KEYS if self.has_valid_value(key_name)]
        if len(position_keys) > 1:
            yield create_error(
                self.get_key_span(position_keys[-1]), f"Only one of {format_names(position_keys)} is allowed."
            )
        if self.has_valid_value("node") == self.has_valid_value("composition"):
            yield create_error(self.op.span, "`add` takes either a `node` or a `composition`.")
        elif self.has_valid_value("node"):
            for key_name in (key_name for key_name in ("alias", "config") if getattr(self, key_name)):
                yield create_error(
                    self.get_key_span(key_name), f"`{key_name}` is allowed only with `composition`, not with `node`."
                )
        elif not self.alias:
            yield create_error(self.op.span, "The call needs a name. Give it an `alias`.")
        elif not position_keys:
            yield create_error(
                self.op.span, f"The call needs a position. Add one of {format_names(INSERT_POSITION_KEYS)}."
            )


class TargetedOperation(OverlayOperation):
    target = key(NODE_NAME_SHAPE, "The node to change.")


class RemoveOperation(TargetedOperation):
    """Removes a node."""

    rewire = optional(MapOf(INPUT_NAME_SHAPE), "For each reader, as `reader.input`, the node that it reads instead.")


class BypassOperation(TargetedOperation):
    """Removes a node that has one input and one reader, and connects the two."""


class ReplaceOperation(TargetedOperation):
    """Replaces a node with another of the same name."""

    node = key(NODE_SHAPE, "The new node.")


class _SetOperationFieldShape(ChoiceShape):
    """Says how to change a field that `set` cannot."""

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        field_errors: list[Diagnostic] = []
        field = super().read(node, field_errors, diagnostic_span)
        is_path = node.span.text.rstrip("'\"").endswith("path")
        hint = f"{OUTPUT_PATH_HINT} {INPUT_PATH_HINT}" if is_path else "For any other key, use `op: replace`."
        diagnostics += (error._replace(message=f"{error.message} {hint}") for error in field_errors)
        return field


class SetOperation(TargetedOperation):
    """Replaces the CXL of a transform, an aggregate or a combine."""

    field = key(
        _SetOperationFieldShape({"config.cxl": "The node's whole program."}, rule=rules.FAILED_OPERATION),
        "What to replace.",
    )
    value = key(CodeShape("CXL", has_statements=True), "The new program.")


class PatchSchemaOperation(TargetedOperation):
    """Changes a source's columns."""

    schema = key(
        MapOf(create_change_or_remove_shape(ColumnChange), SOURCE_COLUMN_NAME_SHAPE, non_empty=True),
        "Changes to columns, by name.",
    )


OPERATION_SHAPE = Variant(
    OverlayOperation,
    "op",
    {
        "add": AddOperation,
        "remove": RemoveOperation,
        "bypass": BypassOperation,
        "replace": ReplaceOperation,
        "set": SetOperation,
        "patch_schema": PatchSchemaOperation,
    },
    lint=check_variant_scalar_styles,
)
