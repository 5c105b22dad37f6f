"""A snippet for each action, and for each of the chains that LyftData's guide recommends."""

import re
from itertools import count

from clinker_engine.jobs.file import ACTION_SHAPE
from clinker_lsp.features.completion.items import Suggestion, SuggestionKind, expand_snippet
from clinker_lsp.features.markdown import format_code_block

_REQUEST_LIMITS_SNIPPET = """
timeout-ms: <15000>
rate-limit: { requests-per-second: <5> }
concurrency: <4>
on-error: <dlq:ai_failures>"""
_MODEL_SNIPPET = """
\t\t\tprovider: openai-compat
\t\t\tendpoint: <http://localhost:8080/v1>
\t\t\tapi-key: \\${dyn|<OPENAI_API_KEY>}
\t\t\tmodel: <your-model>"""
_LLM_COMPLETION_SNIPPET = f"""\
workload:
\tllm-completion:
\t\tllm:{_MODEL_SNIPPET}
\t\t\tinput-field: <chunks>
\t\t\tresponse-field: <ai_result>
\t\t\tresponse-format: json
\t\t\tprompt:
\t\t\t\tschema: '{{"type":"object"}}'{_REQUEST_LIMITS_SNIPPET}"""
_EMBEDDING_SNIPPET = f"""\
workload:
\tembedding:
\t\tembedding:{_MODEL_SNIPPET}
\t\t\tinput-field: <text>
\t\t\tresponse-field: <vector>{_REQUEST_LIMITS_SNIPPET}"""

# The options of each action. A tab is one level of the file's indentation, and `<...>` is a placeholder.
_OPTIONS_SNIPPET_BY_ACTION_LABEL = {
    "abort": "condition: <stock == 0>\nmessage: <Out of stock>",
    "add": "kv-pairs:\n\t<field>: <value>",
    "assert": """behaviour: <drop-onfailure>\nschema:\n\tschema-string: '{"type":"object"}'""",
    "chunk": "input-field: <text>\noutput-field: <chunks>\nsize: <1000>",
    "cluster": "input-field: <vector>\noutput-field: <cluster_id>",
    "convert": "conversions:\n\t- { field: <status>, conversion: <num> }",
    "copy": "fields:\n\t- <original>: <copy>",
    "csv": "input-field: <_raw>\nheader: true\nremove: true",
    "csv-stringify": "fields: [<name, price>]\noutput-field: <csv_row>",
    "docx-to-text": "output-field: <text>",
    "enrich": "lookup-file: <table.csv>\nmatch:\n\t<field>: <column>",
    "expand-events": "input-field: <items>",
    "extract": "input-field: <_raw>\npattern: '<^(\\\\S+) (.*)\\$>'\noutput-fields: [<level, details>]",
    "filter": "condition: <status ~= nil>",
    "flatten": "fields: { all-fields: true }",
    "infer": _LLM_COMPLETION_SNIPPET,
    "infer (embedding)": _EMBEDDING_SNIPPET,
    "json": "input-field: <_raw>",
    "key-value": 'input-field: <details>\nkey-value-delim: "<=>"',
    "message": "condition: <status == 500>\nnotification-type: <alert>\nmessage-content: <A request failed>",
    "pdf-text": "output-field: <text>",
    "remove": "fields: [<_raw>]",
    "rename": "fields:\n\t- <old>: <new>",
    "script": "let:\n\t- <total>: <price * quantity>",
    "time": "input-field: <time>\ninput-format: <default_iso>\noutput-field: <timestamp>",
    "tokenize": "input-field: <chunks>\noutput-field: <tokens>",
    "xml": "input-field: <_raw>\nremove: true",
}
ACTION_CHAIN_BY_TITLE = {
    "parse logs": ("extract", "key-value", "convert"),
    "normalize JSON": ("json", "flatten", "rename", "remove"),
    "join reference data": ("enrich", "time"),
    "prepare PDFs": ("pdf-text", "chunk", "tokenize"),
    "prepare Word documents": ("docx-to-text", "chunk", "tokenize"),
    "structured model output": ("chunk", "infer", "assert"),
    "embed and cluster": ("infer (embedding)", "cluster"),
}


def create_action_snippets(indent_unit: str) -> list[Suggestion]:
    return [
        Suggestion(
            label,
            SuggestionKind.SNIPPET,
            "action",
            ACTION_SHAPE.record_type.keys[_get_action_name(label)].doc,
            _format_snippet(_format_action(label), indent_unit),
        )
        for label in _OPTIONS_SNIPPET_BY_ACTION_LABEL
    ]


def create_chain_snippets(indent_unit: str, label_prefix: str) -> list[Suggestion]:
    """Each snippet begins with its first dash. `label_prefix` is the text on the line before the name."""
    suggestions = []
    for chain_name, action_labels in ACTION_CHAIN_BY_TITLE.items():
        snippet = _format_snippet(
            "\n".join("- " + _format_action(label).replace("\n", "\n  ") for label in action_labels), indent_unit
        )
        doc = format_code_block(expand_snippet(snippet).split("\n"), "yaml")
        suggestions.append(
            Suggestion(
                f"{label_prefix}{chain_name}: {', '.join(map(_get_action_name, action_labels))}",
                SuggestionKind.SNIPPET,
                "chain",
                doc,
                snippet,
            )
        )
    return suggestions


def _get_action_name(label: str) -> str:
    return label.partition(" ")[0]


def _format_action(label: str) -> str:
    return f"{_get_action_name(label)}:\n{_OPTIONS_SNIPPET_BY_ACTION_LABEL[label]}".replace("\n", "\n\t")


def _format_snippet(text: str, indent_unit: str) -> str:
    tab_stop_numbers = count(1)
    return (
        re.sub(r"<(.*?)>", lambda match: f"${{{next(tab_stop_numbers)}:{match[1]}}}", text).replace("\t", indent_unit)
        + "$0"
    )
