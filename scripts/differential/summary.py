"""Totals over many trials."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from scripts.differential.trial import EMPTY_OUTPUT_DIFFERENCE_ID, PortabilityStatus, Trial


@dataclass
class TrialSummary:
    trial_counts: Counter[PortabilityStatus] = field(default_factory=Counter)
    agreement_counts: Counter[PortabilityStatus] = field(default_factory=Counter)
    passed_count_by_exit_code: Counter[int] = field(default_factory=Counter)
    """Of the pipelines that pass the gate."""
    warned_count_by_difference: Counter[str] = field(default_factory=Counter)
    agreement_count_by_difference: Counter[str] = field(default_factory=Counter)

    def add_trial(self, trial: Trial) -> None:
        status = trial.gate_result.status
        self.trial_counts[status] += 1
        self.agreement_counts[status] += not trial.mismatches
        if status is PortabilityStatus.PASSED:
            self.passed_count_by_exit_code[trial.local_exit_code] += 1
        elif status is PortabilityStatus.WARNED:
            self.warned_count_by_difference.update(trial.gate_result.difference_ids - {EMPTY_OUTPUT_DIFFERENCE_ID})
            self.agreement_count_by_difference.update(() if trial.mismatches else trial.gate_result.difference_ids)

    @property
    def agreement_rate(self) -> float:
        """Among the pipelines that pass the gate."""
        return self.agreement_counts[PortabilityStatus.PASSED] / max(self.trial_counts[PortabilityStatus.PASSED], 1)

    def format_lines(self) -> Iterator[str]:
        yield f"{self.trial_counts.total():,} pipelines"
        label_by_status = {
            PortabilityStatus.PASSED: "pass the gate",
            PortabilityStatus.EMPTY_OUTPUT: "get not-portable only for a sink with no rows",
            PortabilityStatus.WARNED: "get another not-portable",
            PortabilityStatus.INVALID: "get an error",
        }
        for status, label in label_by_status.items():
            count, agreement_count = self.trial_counts[status], self.agreement_counts[status]
            agreement_text = (
                f", and the engines agree on {agreement_count:,} ({agreement_count / count:.2%})" if count else ""
            )
            yield f"  {count:,} {label}{agreement_text}"
        exit_codes_text = ", ".join(
            f"{code}: {count:,}" for code, count in sorted(self.passed_count_by_exit_code.items())
        )
        yield f"Exit codes of those that pass: {exit_codes_text}"
        yield f"{'Difference':<40}{'warned':>8}{'agree':>8}"
        for difference_id, count in self.warned_count_by_difference.most_common():
            yield f"{difference_id:<40}{count:>8}{self.agreement_count_by_difference[difference_id]:>8}"
