"""What the editor benchmark does in an open pipeline. Each function returns times in milliseconds."""

import time
from collections.abc import Iterator

from benchmarks.editor_client import BenchmarkClient
from benchmarks.editor_inputs import TRANSFORM_FORMULA_PREFIX

INTERRUPTION_DELAY_SECONDS = 0.005
"""How long a request runs before the keystroke or the cancellation that follows it."""
_TRANSFORM_ITEM_PREFIX = "  - type: transform"
# Each pass types its own text, so that none is parsed from the cache of the other.
_LINES_TYPED_FOR_DIAGNOSTICS = (
    'emit note = if price > 10 then status.upper() else "low"',
    "description: Adds a note to each row",
)
_LINES_TYPED_FOR_COMPLETION = (
    'emit size = if quantity > 5 then region.lower() else "few"',
    "description: Grades the order size",
)

type MillisecondSamples = list[float]
type RequestParams = dict[str, object]


def time_typing_in_middle(client: BenchmarkClient) -> tuple[MillisecondSamples, MillisecondSamples]:
    """Type a new `emit`, a new key, and a node's `input` afresh: once for diagnostics, and once for completion."""
    middle_offset = len(client.text) // 2
    node_offset = max(
        client.text.rfind(_TRANSFORM_ITEM_PREFIX, 0, middle_offset), client.text.index(_TRANSFORM_ITEM_PREFIX)
    )
    statement_offset = client.text.index("cxl: |\n", node_offset) + len("cxl: |\n")
    key_offset = client.text.index("    input: ", node_offset)
    input_offset = key_offset + len("    input: ")
    input_name = client.text[input_offset : client.text.index("\n", input_offset)]
    diagnostics_samples: MillisecondSamples = []
    completion_samples: MillisecondSamples = []
    for samples, (cxl_line, yaml_line) in (
        (diagnostics_samples, _LINES_TYPED_FOR_DIAGNOSTICS),
        (completion_samples, _LINES_TYPED_FOR_COMPLETION),
    ):
        should_request_completion = samples is completion_samples
        for line_offset, indent_width, line in ((statement_offset, 8, cxl_line), (key_offset, 4, yaml_line)):
            client.send_edit(line_offset, line_offset, " " * indent_width + "\n")
            samples += _time_typing(
                client, line_offset + indent_width, line, should_request_completion=should_request_completion
            )
            client.send_edit(line_offset, line_offset + indent_width + len(line) + 1, "")
        client.send_edit(input_offset, input_offset + len(input_name), "")
        samples += _time_typing(client, input_offset, input_name, should_request_completion=should_request_completion)
    client.drain_messages()
    return diagnostics_samples, completion_samples


def _time_typing(
    client: BenchmarkClient, start_offset: int, text: str, *, should_request_completion: bool
) -> Iterator[float]:
    client.drain_messages()
    for offset, character in enumerate(text, start_offset):
        position = client.get_position(offset)
        position["character"] += 1
        send_time = client.send_edit(offset, offset, character)
        if should_request_completion:
            client.send_request(
                "textDocument/completion", {"textDocument": client.document_identifier, "position": position}
            )
        else:
            client.wait_for_diagnostics()
        yield (time.perf_counter() - send_time) * 1000


def time_schema_edits(client: BenchmarkClient, round_count: int = 7, pause_seconds: float = 0) -> MillisecondSamples:
    type_offset = client.text.index("price, type: ") + len("price, type: ")
    samples = []
    for new_type in ("int", "decimal", "float") * round_count:
        time.sleep(pause_seconds)
        send_time = client.send_edit(type_offset, client.text.index(" ", type_offset), new_type)
        client.wait_for_diagnostics()
        samples.append((time.perf_counter() - send_time) * 1000)
    return samples


def time_request(
    client: BenchmarkClient, request_name: str, params: RequestParams, sample_count: int = 20
) -> MillisecondSamples:
    """Each request follows a keystroke, so that none is answered from the previous request's cache."""
    samples = []
    for _ in range(sample_count):
        _time_digit_edit(client)
        start_time = time.perf_counter()
        client.wait_for_result(_start_request(client, request_name, params))
        samples.append((time.perf_counter() - start_time) * 1000)
    return samples


def time_keystroke_during_request(
    client: BenchmarkClient, request_name: str, params: RequestParams, sample_count: int = 5
) -> MillisecondSamples:
    """From a keystroke that is sent while the request runs, to its diagnostics."""
    samples = []
    for _ in range(sample_count):
        _time_digit_edit(client)
        request_id = _start_request(client, request_name, params)
        time.sleep(INTERRUPTION_DELAY_SECONDS)
        samples.append(_time_digit_edit(client))
        client.wait_for_response(request_id)
    return samples


def time_cancellation(
    client: BenchmarkClient, request_name: str, params: RequestParams, sample_count: int = 10
) -> MillisecondSamples:
    """From the cancellation of a running request to its response."""
    samples = []
    for _ in range(sample_count):
        _time_digit_edit(client)
        request_id = _start_request(client, request_name, params)
        time.sleep(INTERRUPTION_DELAY_SECONDS)
        start_time = time.perf_counter()
        client.cancel_request(request_id)
        client.wait_for_response(request_id)
        samples.append((time.perf_counter() - start_time) * 1000)
    return samples


def build_request_params(
    client: BenchmarkClient, text_at_cursor: str = TRANSFORM_FORMULA_PREFIX
) -> dict[str, RequestParams]:
    """By request name, for a cursor on the first `text_at_cursor` in the second half of the file."""
    offset = client.text.index(text_at_cursor, len(client.text) // 2)
    position_params: dict[str, object] = {"position": client.get_position(offset + 1)}
    whole_range_params: dict[str, object] = {
        "range": {"start": client.get_position(0), "end": client.get_position(len(client.text))}
    }
    visible_range_params: dict[str, object] = {
        "range": {"start": client.get_position(offset - 1000), "end": client.get_position(offset + 1000)}
    }
    format_params: dict[str, object] = {"options": {"tabSize": 2, "insertSpaces": True}}
    return {
        **dict.fromkeys(("hover", "definition", "documentHighlight", "prepareRename"), position_params),
        "signatureHelp": {"position": client.get_position(client.text.index("round_to(", offset) + len("round_to("))},
        "references": {**position_params, "context": {"includeDeclaration": True}},
        "rename": {**position_params, "newName": "unit_price"},
        "codeAction": {
            "range": {"start": position_params["position"], "end": position_params["position"]},
            "context": {"diagnostics": []},
        },
        "formatting": format_params,
        "rangeFormatting": {**visible_range_params, **format_params},
        "selectionRange": {"positions": [position_params["position"]]},
        "inlayHint": whole_range_params,
        "semanticTokens/range": visible_range_params,
        **{name: {} for name in ("semanticTokens/full", "documentSymbol", "foldingRange", "codeLens", "documentLink")},
        "diagnostic": {},
        "workspace/symbol": {"query": "totals"},
    }


def _start_request(client: BenchmarkClient, request_name: str, params: RequestParams) -> int:
    method = request_name if request_name.startswith("workspace/") else f"textDocument/{request_name}"
    return client.start_request(method, {"textDocument": client.document_identifier, **params})


def _time_digit_edit(client: BenchmarkClient) -> float:
    offset = client.text.index("\n", client.text.index(TRANSFORM_FORMULA_PREFIX, len(client.text) // 2)) - 1
    send_time = client.send_edit(offset, offset + 1, str((int(client.text[offset]) + 1) % 10))
    client.wait_for_diagnostics()
    return (time.perf_counter() - send_time) * 1000
