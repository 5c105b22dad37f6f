"""Folding ranges, computed from indentation so that they work for YAML and CXL despite syntax errors."""

from typing import NamedTuple

from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.source import LINE_BREAK_PATTERN, SourceFile


class FoldRegion(NamedTuple):
    first_line_index: int
    last_line_index: int
    is_comment: bool = False


def get_folding_regions(file: SourceFile) -> list[FoldRegion]:
    regions: list[FoldRegion] = []
    open_blocks: list[tuple[int, int]] = []
    last_code_line_index, comment_start_index = 0, None
    for line_index, line in enumerate(iter_cancellable([*LINE_BREAK_PATTERN.split(file.text), "end"])):
        stripped_line = line.lstrip()
        if stripped_line.startswith("#"):
            comment_start_index = line_index if comment_start_index is None else comment_start_index
            continue
        if comment_start_index is not None and line_index - comment_start_index > 1:
            regions.append(FoldRegion(comment_start_index, line_index - 1, is_comment=True))
        comment_start_index = None
        if stripped_line:
            # A dash counts as half a level, since a list may be flush with its key.
            indent_depth = 2 * (len(line) - len(stripped_line)) + (stripped_line[:2] in ("- ", "-"))
            while open_blocks and open_blocks[-1][0] >= indent_depth:
                if (first_line_index := open_blocks.pop()[1]) < last_code_line_index:
                    regions.append(FoldRegion(first_line_index, last_code_line_index))
            open_blocks.append((indent_depth, line_index))
            last_code_line_index = line_index
    return sorted(regions)
