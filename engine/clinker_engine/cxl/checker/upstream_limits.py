"""Warnings for CXL that is longer or deeper than upstream accepts."""

from clinker_engine.cxl import differences
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.syntax.nodes import CxlNode

_MAX_TEXT_BYTES = 2**16
_MAX_EXPRESSION_DEPTH = 256
_MAX_BLOCK_DEPTH = 32


def check_text_size(checker: CxlChecker) -> None:
    if (byte_count := len(checker.fragment.text.encode(errors="replace"))) > _MAX_TEXT_BYTES:
        checker.add_diagnostic(
            differences.CXL_SIZE_LIMITS.create_diagnostic(
                checker.fragment.get_span(0, 1), detail=f"This CXL has {byte_count:,} bytes."
            )
        )


def check_chain_length(checker: CxlChecker, node: CxlNode, chain_length: int) -> None:
    """Upstream counts each step of an `else if` or `??` chain as one level of nesting."""
    if checker.nesting_depth + chain_length > _MAX_EXPRESSION_DEPTH:
        checker.report_difference(differences.CXL_SIZE_LIMITS, node)


def check_block_depth(checker: CxlChecker, node: CxlNode, depth: int) -> None:
    if depth == _MAX_BLOCK_DEPTH + 1:
        checker.report_difference(differences.CXL_SIZE_LIMITS, node)
