"""Lark's parser for `cxl.lark`, loaded on first use from tables in the user's cache directory."""

import logging
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from typing import cast

lazy from lark import Lark, UnexpectedToken, logger
lazy from platformdirs import user_cache_path

from clinker_engine.cxl.syntax.nodes import CxlNode, CxlToken


@cache
def load_lark_parser() -> Lark:
    # An unusable cache only costs time, and Lark would log a traceback for it.
    logger.setLevel(logging.CRITICAL)
    try:
        cache_path: str | bool = str(user_cache_path("clinker-lsp", appauthor=False, ensure_exists=True) / "cxl.tables")
    except OSError:
        cache_path = False
    text = files("clinker_grammars").joinpath("cxl.lark").read_text(encoding="utf-8")
    return Lark(text, parser="lalr", lexer="basic", cache=cache_path, tree_class=CxlNode, maybe_placeholders=False)


@lru_cache(maxsize=1024)
def find_next_token_types(token_types: tuple[str, ...]) -> frozenset[str] | None:
    """The token types that are valid after tokens of `token_types`, or None if those are a syntax error."""
    parser = CxlParser()
    is_valid = parser.feed_tokens(*(CxlToken(token_type, "", 0, 0) for token_type in token_types))
    return frozenset(parser.get_next_token_types()) if is_valid else None


def parse_tokens(tokens: list[CxlToken]) -> list[CxlNode] | None:
    """The statements of `tokens`, which end with `$END`, or None if they have a syntax error."""
    if (steps := _compute_post_order_steps(tuple([token.type for token in tokens]))) is None:
        return None
    nodes: list[CxlNode] = []
    for step in steps:
        if isinstance(step, int):
            nodes.append(tokens[step])
        else:
            rule_name, child_count = step
            first_child_index = len(nodes) - child_count
            nodes[first_child_index:] = [CxlNode(rule_name, nodes[first_child_index:])]
    return nodes


@lru_cache(maxsize=1024)
def _compute_post_order_steps(token_types: tuple[str, ...]) -> list[int | tuple[str, int]] | None:
    """The tree in post-order: the index of each token, and the name and child count of each rule.

    It depends only on the token types, which most keystrokes do not change, and which many statements share.
    """
    parser = CxlParser()
    if not parser.feed_tokens(
        *[CxlToken(token_type, "", index, index) for index, token_type in enumerate(token_types)]
    ):
        return None
    steps: list[int | tuple[str, int]] = []
    pending_nodes = list(parser.statements)
    while pending_nodes:
        node = pending_nodes.pop()
        steps.append(node.start if isinstance(node, CxlToken) else (node.type, len(node.children)))
        pending_nodes += node.children
    return steps[::-1]


class CxlParser:
    """An incremental parser that is fed one token at a time."""

    __slots__ = ("_feed_token", "_interactive_parser", "_unexpected_token_class", "statements")

    def __init__(self) -> None:
        self._interactive_parser = load_lark_parser().parse_interactive()
        self._feed_token = cast(Callable[[CxlToken, bool], CxlNode], self._interactive_parser.parser_state.feed_token)
        self._unexpected_token_class = UnexpectedToken
        self.statements: list[CxlNode] = []

    def get_next_token_types(self) -> set[str]:
        """Return the token types that are valid next."""
        return cast(Callable[[], set[str]], self._interactive_parser.accepts)()

    def may_accept(self, token_type: str) -> bool:
        """False only if a token of `token_type` is invalid next. It is much faster than feeding an invalid token."""
        return token_type in cast(Callable[[], dict[str, object]], self._interactive_parser.choices)()

    def feed_tokens(self, *tokens: CxlToken) -> bool:
        """Return whether all of `tokens` were accepted. The `$END` token stores the result in `statements`."""
        feed_token = self._feed_token
        try:
            for token in tokens:
                if token.type == "$END":
                    self.statements = feed_token(token, True).children
                else:
                    feed_token(token, False)
        except self._unexpected_token_class:
            return False
        return True
