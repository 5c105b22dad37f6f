"""Completion of what another file declares: a composition's choices and slots, and the channels' labels."""

import pytest

from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.hover import get_hover
from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, CursorFixture
from tests.support.pipelines import pipeline, source, transform
from tests.support.workspaces import RESOURCE_FILES, RESOURCE_SOURCE_NODE, build_composition, build_composition_call

COMPOSITION_PATH, CHANNEL_TARGET_PATH, GROUP_PATH = "fee.comp.yaml", "oak/daily.yaml", "group/one.group.yaml"
WORKSPACE_FILES = RESOURCE_FILES | {
    PIPELINE_FILE: pipeline(
        source(), build_composition_call("inputs: {rows: orders}, config: {speed: fast}, resources: {rates: north}")
    ),
    COMPOSITION_PATH: build_composition(
        transform("calc", "rows"), RESOURCE_SOURCE_NODE, extra_entries_yaml="resources_schema: {rates: {kind: file}}"
    ),
    "clinker.toml": RESOURCE_FILES["clinker.toml"]
    + (
        f"[catalog]\npipelines.daily = '{PIPELINE_FILE}'\ncompositions.fee "
        f"= '{COMPOSITION_PATH}'\nchannels.oak = 'oak'\n"
    ),
    "oak/channel.cfg.yaml": "channel: {name: oak, targets: [daily]}\nlabels: {tier: gold, seats: 3}\n",
    CHANNEL_TARGET_PATH: "channel: {target: daily}\nconfig:\n  fee.speed: {value: slow}\nresources: {}\nsources: {}\n",
    GROUP_PATH: "group:\n  name: one\n  targets: {pipelines: [daily]}\n  match: seats > 1\n",
}


def create_edited_fixture(root, file_name, old_text, new_text):
    assert old_text in WORKSPACE_FILES[file_name]
    return CursorFixture(root, WORKSPACE_FILES | {file_name: WORKSPACE_FILES[file_name].replace(old_text, new_text)})


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected"),
    [
        (PIPELINE_FILE, "speed: fast", "speed: $0", ["slow", "fast"]),
        (PIPELINE_FILE, "rates: north", CURSOR_MARKER, ["rates"]),
        (COMPOSITION_PATH, "resource: rates", "resource: $0", ["rates"]),
        (CHANNEL_TARGET_PATH, "value: slow", "value: $0", ["slow", "fast"]),
        (CHANNEL_TARGET_PATH, "resources: {}", "resources: {$0}", ["fee.rates"]),
        (CHANNEL_TARGET_PATH, "\nsources: {}", "\nsources: {$0}", ["orders", "fee.table"]),
        (GROUP_PATH, "seats > 1", CURSOR_MARKER, ["tier", "seats"]),
        (GROUP_PATH, "seats > 1", "seats > 1 and tier.upp$0", ["upper"]),
    ],
)
def test_declared_choices_are_offered_first(tmp_path, file_name, old_text, new_text, expected):
    fixture = create_edited_fixture(tmp_path, file_name, old_text, new_text)
    labels = [
        item.label
        for group in compute_completions(fixture.project, fixture.analysis, fixture.offset).groups
        for item in group.suggestions
    ]
    assert labels[: len(expected)] == expected


def test_a_label_shows_its_type(tmp_path):
    fixture = create_edited_fixture(tmp_path, GROUP_PATH, "seats", "se$0ats")
    assert get_hover(fixture.project, fixture.analysis, fixture.offset).markdown == "```cxl\nint\n```"
