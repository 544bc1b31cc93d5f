"""Release rule 11: what leaves of a repeated score's alerts. No episode's own time or count does."""

import numpy as np

from sitefit.domain.alerts import Alerts
from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.protocol.figures import Amount, Cells
from sitefit.protocol.release import ReleasedAlerts
from sitefit.protocol.rounding import LARGEST_HIDDEN, to_figures, to_step
from sitefit_agent.data.arrays import Floats
from sitefit_agent.gate.scores import Metrics
from sitefit_agent.gate.weighted import LARGEST_SHARE


def released_alerts(
    sample: Outcome, alerts: Alerts | None, exact: Metrics, cells: Cells | None, floor: int
) -> ReleasedAlerts | None:
    """They tell of the threshold, so they leave only if its `cells` do."""
    if alerts is None or cells is None or cells.is_withheld or not _is_shared(sample, alerts.days, floor):
        return None
    days, rate = to_figures(sample.sum(alerts.days)), None
    # With few repeats, the alerts count the episodes flagged, from which a hidden cell could be narrowed.
    hides = any(cell and cell.is_hidden for cell in (cells.events, cells.non_events))
    betrays = hides and sample.patients(alerts.raised > 1) <= LARGEST_HIDDEN
    if _is_shared(sample, raised := alerts.raised.astype(float), floor) and not betrays:
        # From the rounded count, so that the rate and the days give back no finer one.
        weight = sample.total(raised > 0) / np.count_nonzero(raised)
        rate = _amount(100 * weight * to_step(round(sample.sum(raised) / weight)) / days, exact["alert_rate"])
    lead, warned = exact["lead_time"], _is_shared(sample, alerts.warned.astype(float), floor)
    return ReleasedAlerts(
        patient_days=days, alert_rate=rate, lead_time=_amount(lead.value or 0, lead) if warned else None
    )


def _is_shared(sample: Outcome, amounts: Floats, floor: int) -> bool:
    """Whether at least `floor` patients add to a total, and none adds over a quarter of it."""
    each = sample.weighted(amounts)
    each = each if sample.patient is None else np.bincount(sample.patient, each)
    return bool(np.count_nonzero(each) >= floor and each.max() <= LARGEST_SHARE * each.sum())


def _amount(value: float, exact: Estimate) -> Amount:
    return Amount(value=to_figures(value), se=to_figures(exact.se) if exact.se else None)
