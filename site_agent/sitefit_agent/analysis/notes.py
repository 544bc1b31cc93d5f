"""What an analysis imputed, dropped or retyped, in words for the site's own eyes."""

from collections.abc import Iterator

import numpy as np

from sitefit.protocol.plan import Analysis
from sitefit_agent.local_result import ExactSection, LocalResult


def data_notes(result: LocalResult, analysis: Analysis) -> tuple[str, ...]:
    """They name local headings and hold exact counts, so no release has a place for them."""
    primary, *others = result.sections
    notes = list(_primary_notes(primary, analysis))
    notes += (
        f"For {each.outcome}, left out {each.cohort.no_outcome:,} rows with no outcome."
        for each in others
        if each.variant == "secondary_outcome" and each.cohort.no_outcome
    )
    if result.developed:
        notes.append(f"The model was fitted on {result.developed.training_patients:,} patients.")
    return tuple(dict.fromkeys(notes))


def _primary_notes(examination: ExactSection, analysis: Analysis) -> Iterator[str]:
    for name, cohort in examination.cohorts.items():
        yield from cohort.notes(ruled=examination.gap_rules.get(name, frozenset()))
        if cohort.outcome.repeat_visits:
            yield (
                f"{len(cohort):,} rows are from {cohort.patients:,} patients, "
                f"{cohort.outcome.class_patients[0]:,} with the outcome. "
                "Intervals and sample sizes count patients."
            )
        if analysis.protocol == "temporal" and cohort.date is not None and np.isnat(cohort.date).any():
            yield f"The temporal protocol leaves out {np.isnat(cohort.date).sum():,} rows with no date."
    for name, group in examination.groups.items():
        labels = analysis.subgroups[name].labels
        if empty := [label for index, label in enumerate(labels[:-1]) if not (group == index).any()]:
            yield f"Subgroup {name}: no patient is in {', '.join(empty)}."
