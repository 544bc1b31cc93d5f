"""`monitor`: a model's inputs and performance over calendar time, with no coordinator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.horizon import TimeUnit
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.model import Model
from sitefit.progress import counted, stage
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.release import FLOOR
from sitefit.results.drift import alerts, vanished_events
from sitefit.results.monitored import Monitored, MonitoredPeriod
from sitefit.results.rows import unmeasured
from sitefit.results.schema import Alert, Performance, PeriodPerformance
from sitefit.wording import count_of, listed
from sitefit_agent.analysis.inputs import Inputs
from sitefit_agent.analysis.periods import Period, calendar, during
from sitefit_agent.analysis.validation import validation_row
from sitefit_agent.data import snapshot as snapshots
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.observation import check_followed
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.measure import measure
from sitefit_agent.local.evaluation import ModelOrPath, loaded
from sitefit_agent.local_result import Predictions

# Events are often known before non-events, so a period that is only partly known is biased.
NEARLY_ALL, FEWEST_KNOWN = 0.9, 0.5


@stage("Monitoring", "periods")
def monitor(
    model: ModelOrPath,
    data: snapshots.Data,
    *,
    date: str | None = None,
    every: Literal["month", "quarter", "year"] = "month",
    outcome: str | None = None,
    follow_up_days: int = 0,
    patient_id: str | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    competing: Sequence[str] = (),
    mapping: snapshots.Mapping = None,
) -> Monitored:
    """Compare each period with the model's validation. The outcome may be absent, or empty where unknown.

    With `follow_up_days`, a period's performance is tested once the rows run that far beyond its end.
    """
    model = loaded(model)
    snapshot = Snapshot.of(data, mapping=mapping, patient_id=patient_id, date=date)
    snapshot = snapshot.with_outcome_column(model.outcome, outcome)
    snapshot = snapshot.with_follow_up(model.outcome, time=time, unit=time_unit, competing=competing)
    inputs = Inputs.read(model, snapshot)
    if not len(days := inputs.dates[~np.isnat(inputs.dates)].astype("datetime64[D]")):
        raise BadInput(f"{snapshot.table.source} has no dates. Check --date.", code=Code.MISSING_DATE)
    first, last = days.min().item(), days.max().item()
    settings = {"every": every, "start": first, "follow_up_days": follow_up_days}
    monitoring = validated(Monitoring, settings, source="monitor")
    spans = [each for each in calendar(monitoring, through=last) if during(inputs.dates, each).any()]
    notes = [*model.cautions, *snapshot.notes, *inputs.notes]
    if undated := len(snapshot) - len(days):
        notes.append(f"Left out {count_of(undated, 'row')} with no date.")
    outcomes = _Outcomes(inputs, _cohort(snapshot, model, notes))
    due = last + timedelta(1 - follow_up_days) if follow_up_days else spans[-1][1]
    known = [each for each in outcomes.known(spans) if each[1] <= due]
    if outcomes.cohort and (waiting := [str(each[0]) for each in spans if each not in known]):
        notes.append(
            f"Outcomes are not all in for each {every} from {listed(waiting)}. Figures there may be biased, "
            "and are not tested for drift."
        )
    made = model.manifest.validation
    mix, against = (made.mix, "at validation") if made else (inputs.mix(spans[0]), f"in the first {every}")
    validation = validation_row(model.name, made) if made else None
    joined = list(outcomes.joined(known))
    found = (
        *inputs.alerts(model.name, spans if made else spans[1:], mix, against=against),
        *alerts(joined, monitoring, 1, (validation,) if validation else (), as_runs=True),
        *(outcomes.vanished(joined, validation, monitoring) if validation else ()),
    )
    return Monitored(
        model=model.name,
        digest=model.digest,
        baseline=f"Its validation of {made.made_on}, in {made.rows:,} rows with {made.events:,} events"
        if made
        else f"The first {every} for inputs, and earlier periods for performance: it holds no validation",
        validation=validation,
        baseline_flag_rate=mix.flagged,
        periods=tuple(outcomes.period(each, are_in=each in known) for each in counted(spans)),
        alerts=tuple(sorted(found, key=lambda alert: alert.end)),
        notes=tuple(notes),
        simulated=snapshot.dataset.simulated,
    )


def _cohort(snapshot: Snapshot, model: Model, notes: list[str]) -> Cohort | None:
    """The rows with an outcome, if there are any yet."""
    alone = "so only the inputs and the flag rate are watched."
    if not (snapshot.dataset.outcome(model.outcome).column or snapshot.table.matching(model.outcome)):
        notes.append(f'There is no column "{model.outcome}", {alone} Name an outcome with --outcome.')
        return None
    if _is_empty(snapshot.outcome_column(model.outcome)):
        notes.append(f"No outcome is known yet, {alone}")
        return None
    # A log has a column for identifiers, whether or not any were sent.
    if any(map(_is_empty, snapshot.table.matching(snapshot.dataset.patient_id or ""))):
        snapshot = replace(snapshot, dataset=snapshot.dataset.model_copy(update={"patient_id": None}))
    try:
        return snapshot.cohort((), model.outcome, dated=True, horizon=model.horizon)
    except BadInput as fault:
        if fault.code not in (Code.MISSING_OUTCOME, Code.SHORT_FOLLOW_UP):
            raise
        notes.append(f"No outcome can be used, {alone} {fault}")
        return None


def _is_empty(column: Column) -> bool:
    return bool(column.blank.take(column.codes).all())


@dataclass(frozen=True)
class _Outcomes:
    """The model's performance in any span of dates."""

    inputs: Inputs
    cohort: Cohort | None

    def known(self, spans: Sequence[Period]) -> list[Period]:
        """Those whose outcomes are nearly as complete as any period's."""
        scored = self.inputs.dates[~np.isnan(self.inputs.rows.scores)]
        shares = [len(self._part(each) or ()) / max(during(scored, each).sum(), 1) for each in spans]
        enough = max(NEARLY_ALL * max(shares), FEWEST_KNOWN)
        return [each for each, share in zip(spans, shares, strict=True) if share >= enough]

    def joined(self, spans: Sequence[Period]) -> Iterator[PeriodPerformance]:
        """As in a study, a period is joined with later ones until it has enough of each class to test."""
        start = None
        for (first, end), following in zip(spans, [*spans[1:], None], strict=False):
            start = start or first
            part = self._part((start, end))
            if not following or following[0] != end or (part and part.outcome.has_each_class(FLOOR)):
                yield self._performance((start, end))
                start = None

    def vanished(
        self, joined: Sequence[PeriodPerformance], validation: Performance, monitoring: Monitoring
    ) -> Iterator[Alert]:
        for period in joined:
            part = self._part((period.start, period.end))
            if part and part.outcome.is_yes_or_no and self.inputs.model.output == "risk":
                expected = float(self.inputs.rows.scores[part.rows].sum())
                yield from vanished_events(period, expected, validation, monitoring)

    def period(self, span: Period, *, are_in: bool) -> MonitoredPeriod:
        mix, found = self.inputs.mix(span), self._performance(span)
        rows = int(during(self.inputs.dates, span).sum())
        return MonitoredPeriod(
            **vars(replace(found, no_outcome=rows - (found.n or 0))),
            rows=rows,
            outcomes_are_in=are_in,
            flag_rate=mix.flagged,
            median_score=mix.scores.median,
            missing={name: each.missing for name, each in mix.inputs.items()},
            medians={name: each.median for name, each in mix.inputs.items() if each.median is not None},
        )

    def _part(self, span: Period) -> Cohort | None:
        if not self.cohort:
            return None
        scored = ~np.isnan(self.inputs.rows.scores[self.cohort.rows])
        if not (rows := during(self.cohort.date, span) & scored).any():
            return None
        part = self.cohort.take(rows)
        try:
            check_followed(part.outcome, part.horizon, "The period")
        except BadInput:
            return None
        return part

    def _performance(self, span: Period) -> PeriodPerformance:
        model, metrics = self.inputs.model, unmeasured("no outcome is known yet")
        if part := self._part(span):
            score = self.inputs.rows.scores[part.rows]
            logit = self.inputs.logits[part.rows] if model.output == "risk" else None
            flagged = score >= model.threshold
            predictions = Predictions(rows=np.arange(len(part)), score=score, logit=logit, flagged=flagged)
            metrics = measure(predictions, part)
        return PeriodPerformance(
            model=model.name,
            method="as_is",
            start=span[0],
            end=span[1],
            n=len(part) if part else 0,
            events=part.outcome.event_rows if part else 0,
            metrics=metrics,
            threshold=model.threshold,
        )
