"""Resolves a diagnostic code that is given on the command line."""

import click

from clinker_engine.analysis.rule_registry import list_rules
from clinker_engine.base.diagnostics import Rule, find_closest_name


def resolve_rule(code: str) -> Rule:
    """Ignores letter case. Raises `click.ClickException` if no rule has `code`."""
    rules = list_rules()
    if matched_rule := next((rule for rule in rules if rule.code.casefold() == code.casefold()), None):
        return matched_rule
    # Similar numbers do not imply similar meanings.
    suggestion = find_closest_name(code, (rule.code for rule in rules if not rule.code[1].isdigit()))
    hint = f"Did you mean `{suggestion}`?" if suggestion else "`clinker explain --list` shows all codes."
    raise click.ClickException(f"No diagnostic has the code `{code}`. {hint}")
