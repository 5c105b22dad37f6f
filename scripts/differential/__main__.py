"""The command line: `python -m scripts.differential BINARY`, from the repository's root."""

import sys
from pathlib import Path

import click

from scripts.differential.summary import TrialSummary
from scripts.differential.trial import PortabilityStatus, Trial, create_case, run_trial

MIN_AGREEMENT_RATE = 0.995


@click.command()
@click.argument("binary", type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=200, show_default=True, help="The number of pipelines.")
@click.option("--seed", type=int, default=0, show_default=True, help="Equal seeds give equal pipelines.")
@click.option(
    "--output-directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="dist/differential",
    show_default=True,
    help="Where to save each unexpected result, as a .case file with upstream's result and a .txt file with the diff.",
)
def main(binary: Path, count: int, seed: int, output_directory: Path) -> None:
    """Run generated pipelines here and on upstream's BINARY, and compare exit codes and rows.

    The gate is `clinker check --deny not-portable --data`. Exits 1 if the engines agree on fewer than 99.5% of the
    pipelines that pass it.
    """
    summary = TrialSummary()
    for pipeline_index in range(count):
        trial = run_trial(create_case(seed, pipeline_index), binary)
        summary.add_trial(trial)
        if category := _get_failure_category(trial):
            path = output_directory / category / f"{seed}-{pipeline_index}.case"
            _save_trial(trial, path)
            if trial.gate_result.status is not PortabilityStatus.WARNED:
                click.echo(f"{path}: {[*trial.gate_result.errors, *trial.mismatches][0].splitlines()[0]}")
    click.echo("\n".join(summary.format_lines()))
    sys.exit(int(summary.agreement_rate < MIN_AGREEMENT_RATE))


def _get_failure_category(trial: Trial) -> str | None:
    """The subdirectory for a trial whose result the gate did not predict."""
    match trial.gate_result.status:
        case PortabilityStatus.PASSED | PortabilityStatus.EMPTY_OUTPUT:
            return "disagreements" if trial.mismatches else None
        case PortabilityStatus.WARNED:
            return None if trial.mismatches else "unneeded-warnings"
        case PortabilityStatus.INVALID:
            return "errors"


def _save_trial(trial: Trial, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    trial.recorded_case.write(path)
    lines = (*trial.gate_result.errors, *sorted(trial.gate_result.difference_ids), *trial.mismatches)
    path.with_suffix(".txt").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


if __name__ == "__main__":
    main()
