"""One separately parsed part of a YAML file."""

import re
from collections.abc import Iterator, Mapping

from clinker_engine.base import rules
from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.differences import PLACEHOLDER_IN_COMMENT
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.source import SourceFile
from clinker_engine.base.source_map import SourceMap
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.block_scalar_edits import EditedTreeCopier, find_line_edit
from clinker_engine.base.yaml.builder import TOO_DEEP_MESSAGE, YamlAnchor, YamlLimitError, YamlTreeBuilder
from clinker_engine.base.yaml.events import InvalidYamlError, YamlParseError
from clinker_engine.base.yaml.recovery import recover_yaml
from clinker_engine.base.yaml.tree import ParsedRegion, YamlNode, YamlScalar, iter_children
from clinker_engine.base.yaml.unsafe_substitutions import diagnose_unsafe_value, find_unsafe_replacements


class YamlChunk:
    """Depends only on its text and its `external_anchors`, so it is cached until either changes."""

    __slots__ = (
        "alias_count",
        "anchors",
        "diagnostics",
        "external_anchors",
        "is_list_item",
        "parse_error",
        "region",
        "root",
        "syntax_error_spans",
        "text",
        "value_count",
    )

    def __init__(
        self,
        file: SourceFile,
        offset: int,
        text: str,
        environment: EnvironmentVariables | None,
        earlier_anchors: Mapping[str, YamlAnchor],
        *,
        is_list_item: bool = False,
    ) -> None:
        replacements, unresolved_placeholders = environment.find_replacements(text) if environment else ([], [])
        unsafe_replacements = find_unsafe_replacements(text, replacements)
        replacements = [
            replacement._replace(text=UNSET_VARIABLE_MARKER) if replacement in unsafe_replacements else replacement
            for replacement in replacements
        ]
        self.text = text
        self.is_list_item = is_list_item
        self.region = ParsedRegion(file, offset, SourceMap(text, replacements))
        self.parse_error: YamlParseError | None = None
        self.syntax_error_spans: list[Span] = []
        self.diagnostics: list[Diagnostic] = []
        builder = self._build_tree(earlier_anchors)
        self.root: YamlNode | None = builder.root
        self.anchors = builder.anchors
        self.external_anchors = builder.external_anchors
        self.value_count = builder.value_count
        self.alias_count = builder.alias_count
        self.diagnostics += builder.diagnostics
        self.diagnostics += (
            diagnose_unsafe_value(Span(self.region, start, end)) for start, end, _ in unsafe_replacements
        )
        if environment and unresolved_placeholders and self.root:
            self.diagnostics += self._diagnose_unset_variables(self.root, unresolved_placeholders, environment)

    def apply_literal_scalar_edit(self, text: str) -> bool:
        """Update this chunk to `text` if that only changes a line in a `|` scalar, and return whether it does."""
        old_region = self.region
        if (
            self.root is None
            or self.diagnostics
            or self.anchors
            or self.alias_count
            or old_region.source_map.has_replacements
        ):
            return False
        if (edit := find_line_edit(self.text, text)) is None:
            return False
        region = ParsedRegion(old_region.file, old_region.offset, SourceMap(text))
        copier = EditedTreeCopier(region, edit)
        root = copier.copy_node(self.root)
        if copier.has_applied_edit:
            self.text, self.region, self.root = text, region, root
        return copier.has_applied_edit

    def _build_tree(self, earlier_anchors: Mapping[str, YamlAnchor]) -> YamlTreeBuilder:
        builder = YamlTreeBuilder(self.region, earlier_anchors, root_depth=int(self.is_list_item))
        try:
            builder.build()
        except YamlLimitError as error:
            self.region.has_syntax_error = True
            builder.diagnostics = [error.diagnostic]
        except InvalidYamlError as error:
            # The parser's own, higher depth limit is reached during look-ahead.
            if "nesting" in error.parse_error.message:
                self.region.has_syntax_error = True
                builder.diagnostics = [
                    rules.LIMIT_EXCEEDED.create_diagnostic(
                        self.region.get_span(error.parse_error.offset, error.parse_error.offset + 1), TOO_DEEP_MESSAGE
                    )
                ]
            elif self.parse_error is None:
                self._recover_from_parse_error(error.parse_error)
                return self._build_tree(earlier_anchors)
        return builder

    def _recover_from_parse_error(self, parse_error: YamlParseError) -> None:
        self.parse_error = parse_error
        self.region.has_syntax_error = True
        self.region.source_map, recovered_errors = recover_yaml(self.region.source_map, parse_error)
        self.syntax_error_spans = [Span(self.region, start, end) for start, end, _ in recovered_errors]
        # One misindented line makes the following ones invalid too, so each message is reported once.
        span_by_message = {
            recovered_error.message: span
            for recovered_error, span in reversed(list(zip(recovered_errors, self.syntax_error_spans, strict=True)))
        }
        self.diagnostics += [
            rules.YAML_SYNTAX.create_diagnostic(span, message) for message, span in span_by_message.items()
        ]

    def _diagnose_unset_variables(
        self, root: YamlNode, unresolved_placeholders: list[re.Match[str]], environment: EnvironmentVariables
    ) -> Iterator[Diagnostic]:
        value_spans = [scalar.span for scalar in self._walk_scalars(root) if scalar.has_unset_variable]
        for match in unresolved_placeholders:
            span, name = Span(self.region, *match.span()), match["name"]
            if not any(
                value_span.relative_start <= span.relative_start < value_span.relative_end for value_span in value_spans
            ):
                yield PLACEHOLDER_IN_COMMENT.create_diagnostic(
                    span, Fix("Escape the `$`", (Edit(span, f"${match.group()}"),))
                )
            elif name != name.upper():
                fix = Fix(f"Change to `{name.upper()}`", (Edit(Span(self.region, *match.span("name")), name.upper()),))
                message = "An environment variable's name must be in upper case. For a literal `$`, write `$$`."
                yield rules.UNSET_VARIABLE.create_diagnostic(span, message, fix)
            elif environment.is_complete:
                hint = f"Set it, or give it a default: `${{{name}:-default}}`."
                yield rules.UNSET_VARIABLE.create_diagnostic(
                    span, f"The environment variable `{name}` is not set. {hint}"
                )
            else:
                yield rules.UNKNOWN_ENVIRONMENT.create_diagnostic(
                    span, f"`{name}` is not set here, so its value is not checked."
                )

    def _walk_scalars(self, root: YamlNode) -> Iterator[YamlScalar]:
        pending_nodes, visited_nodes = [root], set()
        while pending_nodes:
            node = pending_nodes.pop()
            if isinstance(node, YamlScalar):
                yield node
            unvisited_children = [
                child
                for child in iter_children(node)
                if child.span.region is self.region and child not in visited_nodes
            ]
            visited_nodes.update(unvisited_children)
            pending_nodes += unvisited_children
