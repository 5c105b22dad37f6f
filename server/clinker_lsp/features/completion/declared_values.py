"""Completion of values whose choices come from a declaration in a file: a setting's `enum`, or a `type: bool`."""

from collections.abc import Iterator

from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar
from clinker_engine.pipeline.compositions.expansion import CompositionInfo, iter_calls
from clinker_engine.pipeline.compositions.signature import CompositionSetting, CompositionSignature
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionKind
from clinker_lsp.features.yaml_sites import YamlSite

BOOLEAN_SUGGESTIONS = [Suggestion(word, SuggestionKind.CHOICE) for word in ("true", "false")]


def complete_declared_values(request: CompletionRequest, site: YamlSite) -> list[Suggestion]:
    match site.key_path:
        case (*_, "config", str(name)) | ("config", str(name), "value") if setting := _find_setting(request, name):
            enum_suggestions = [
                Suggestion(choice.text, SuggestionKind.CHOICE)
                for choice in setting.enum or ()
                if type(choice) is YamlScalar
            ]
            return enum_suggestions or BOOLEAN_SUGGESTIONS * (setting.type == "bool")
        case (*_, "default") if isinstance(parent := site.entries_from_root[-2].node, YamlMapping):
            return BOOLEAN_SUGGESTIONS * (parent.get_text("type") == "bool")
    return []


def iter_composition_signatures(request: CompletionRequest) -> Iterator[tuple[str, CompositionSignature]]:
    """The signature of the call at the cursor or, in an overlay, of every call with its prefix `call.`."""
    if request.checked_node:
        if isinstance(request.checked_node.endpoint_or_callee, CompositionInfo):
            yield "", request.checked_node.endpoint_or_callee.signature
    elif graph := request.analysis.graph:
        yield from ((f"{call.qualified_name}.", call.callee.signature) for call in iter_calls(graph))


def _find_setting(request: CompletionRequest, setting_name: str) -> CompositionSetting | None:
    setting_by_name = {
        prefix + name: setting
        for prefix, signature in iter_composition_signatures(request)
        for name, setting in signature.config_schema.items()
    }
    return setting_by_name.get(setting_name)
