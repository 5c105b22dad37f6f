"""Ranks names against the text that the user typed."""

import re
from collections.abc import Callable

_EXACT_RANK, _PREFIX_RANK, _SUBSTRING_RANK, _SUBSEQUENCE_RANK, UNMATCHED_RANK = range(5)


def create_name_ranker(query: str) -> Callable[[str], int]:
    """Lower is better: 0 for an exact match, then a prefix, a substring, a subsequence, and `UNMATCHED_RANK`."""
    query = query.casefold()
    match_subsequence = re.compile("".join(f"[^{character}]*+{character}" for character in map(re.escape, query))).match

    def rank_name(name: str) -> int:
        name = name.casefold()
        if name.startswith(query):
            return _EXACT_RANK if name == query else _PREFIX_RANK
        return _SUBSTRING_RANK if query in name else _SUBSEQUENCE_RANK if match_subsequence(name) else UNMATCHED_RANK

    return rank_name
