"""`clinker explain`."""

import click

from clinker_engine.analysis.rule_registry import list_rules
from clinker_engine.cli.rule_codes import resolve_rule


@click.command("explain")
@click.option("--code", help="A diagnostic's code, such as E004 or unknown-key.")
@click.option("--list", "list_all", is_flag=True, help="List every code.")
def command(code: str | None, list_all: bool) -> None:
    """Explain a diagnostic and how to fix it."""
    if list_all:
        rules = list_rules()
        code_width = max(len(rule.code) for rule in rules)
        for rule in rules:
            click.echo(f"{rule.code:{code_width}}  {rule.severity.name.lower():7}  {rule.title}")
    elif code is None:
        raise click.UsageError("Pass --code CODE or --list.")
    else:
        rule = resolve_rule(code)
        click.secho(f"{rule.code} ({rule.severity.name.lower()}): {rule.title}\n", bold=True)
        click.echo(click.wrap_text(rule.explanation, preserve_paragraphs=True))
