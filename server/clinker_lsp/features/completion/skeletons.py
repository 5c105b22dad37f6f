"""Completion in a YAML file that has too little content to be recognized."""

import re

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import YAML_SUFFIXES, FileKind
from clinker_engine.base.source import SourceFile
from clinker_lsp.features.completion.complete import CompletionResult, compute_completions
from clinker_lsp.features.completion.items import Suggestion, SuggestionGroup, SuggestionKind, expand_snippet
from clinker_lsp.features.markdown import format_code_block
from clinker_lsp.state.file_kind_tracker import TOP_LEVEL_KEY_PATTERN
from clinker_lsp.state.project import Project

_AT_MOST_ONE_WORD_PATTERN = re.compile(r"(?:[ \t]*(?:#.*|---)?\r?\n)*+(?P<word>\w*)\s*")
_KIND_BY_FIRST_KEY = {
    "pipeline": FileKind.PIPELINE,
    "channel": FileKind.CHANNEL,
    "input": FileKind.JOB,
    "target": FileKind.TEST,
    "_compose": FileKind.COMPOSITION,
}
_SKELETON_BY_NAME = {
    "pipeline": """\
pipeline:
  name: ${1:daily}
nodes:
  - type: source
    name: ${2:rows}
    config:
      name: ${2:rows}
      type: ${3|csv,json,xml|}
      path: ${4:input.csv}
      schema:
        - { name: ${5:id}, type: string }
  - type: sink
    name: ${6:result}
    input: ${2:rows}
    config:
      name: ${6:result}
      type: csv
      path: ${7:result.csv}
""",
    "composition": """\
_compose:
  name: ${1:shared}
  inputs:
    rows:
      schema:
        - { name: ${2:id}, type: string }
  outputs:
    out: ${3:shape}
nodes:
  - type: transform
    name: ${3:shape}
    input: rows
    config:
      cxl: |
        emit ${4:result} = ${2:id}
""",
    "test": """\
target: ${1:./pipeline.yaml}
tests:
  - name: ${2:one row passes}
    given:
      ${3:rows}:
        rows:
          - { ${4:id}: ${5:a} }
    expect:
      ${6:result}:
        rows:
          - { ${4:id}: ${5:a} }
""",
    "channel": """\
channel:
  target: ${1:daily}
vars:
  static:
    ${2:limit}: { type: ${3:int}, default: ${4:0} }
""",
    "action job": """\
actions:
  - json:
      input-field: ${1:_raw}
""",
}


def complete_unrecognized_file(project: Project, file: SourceFile, offset: int) -> CompletionResult | None:
    """Offers a skeleton of each kind in an empty file, and the next keys in one that has only its first key."""
    if file.path.suffix not in ("", *YAML_SUFFIXES):
        return None
    if (match := _AT_MOST_ONE_WORD_PATTERN.fullmatch(file.text)) and offset == match.end("word"):
        suggestions = [
            Suggestion(
                label,
                SuggestionKind.SNIPPET,
                "new file",
                format_code_block(expand_snippet(skeleton).splitlines(), "yaml"),
                skeleton,
            )
            for label, skeleton in _SKELETON_BY_NAME.items()
        ]
        return CompletionResult([SuggestionGroup(match.start("word"), offset, suggestions)], False)
    top_level_keys = TOP_LEVEL_KEY_PATTERN.findall(file.text)
    if len(top_level_keys) != 1 or (kind := _KIND_BY_FIRST_KEY.get(top_level_keys[0])) is None:
        return None
    return compute_completions(project, analyze(project.get_workspace(file.path), file.path, kind=kind), offset)
