"""How often a year of simulated monthly releases raises an alert, with and without a drift from July.

python -m benchmarks.monitoring [YEARS]

Each month is rounded by the gate's own rules and read as the coordinator reads it. Months are drawn once, and
each year is a random twelve of them.
"""

import sys
from datetime import date

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.release import FLOOR, ReleasedPerformance
from sitefit.results.drift import alerts
from sitefit.results.from_release import read_performance
from sitefit.results.schema import PeriodPerformance
from sitefit.stats.logistic import expit
from sitefit_agent.gate.clash_log import ClashLog
from sitefit_agent.gate.clashes import Source
from sitefit_agent.gate.counts import population
from sitefit_agent.gate.cut_points import CutPoints, SentCuts
from sitefit_agent.gate.ledger import Ledger, LedgerDraft
from sitefit_agent.gate.measures import Scored, measures
from sitefit_agent.local_result import Predictions

MONTHS = [date(2024 + month // 12, month % 12 + 1, 1) for month in range(13)]
MONITORING = Monitoring(every="month", start=MONTHS[0])
DRIFTS = {"stable": {}, "odds × 1.65": {"shift": 0.5}, "slope halved": {"slope": 0.5}}


def month(generator, n, shift=0.0, slope=1.0):
    """One month that meets the floor, with about 17 events in 100 patients."""
    while True:
        logit = generator.normal(-2, 1.2, n)
        sample = Outcome(generator.random(n) < expit(-2 + shift + slope * (logit + 2)))
        if sample.has_each_class(FLOOR):
            break
    predictions = Predictions(rows=np.arange(n), score=expit(logit), logit=logit, flagged=logit > -2.1)
    nothing_sent = SentCuts(LedgerDraft(Ledger(b"secret", {})), ClashLog(kinds=()))
    cut_points = CutPoints(nothing_sent, sample, predictions, "as_is", Source())
    measured = measures(Scored(sample, predictions, None), (), cut_points)
    sent = ReleasedPerformance(model="m@1", method="as_is", population=population(sample), measures=measured)
    return read_performance("here", sent)


def alerted_share(n, *, years, months, seed=0, **drift):
    generator = np.random.default_rng(seed)
    before = [month(generator, n) for _ in range(months)]
    after = [month(generator, n, **drift) for _ in range(months)]
    alerted = 0
    for _ in range(years):
        year = [
            half[index] for half in (before, after) for index in generator.choice(months, 6, replace=False)
        ]
        periods = [
            PeriodPerformance(**vars(row), start=start, end=end)
            for row, start, end in zip(year, MONTHS, MONTHS[1:], strict=False)
        ]
        alerted += bool(alerts(periods, MONITORING, series=1))
    return alerted / years


def main():
    years = int(sys.argv[1]) if sys.argv[1:] else 2000
    for n in (150, 400, 2000):
        shares = (
            f"{name} {alerted_share(n, years=years, months=years // 2, **drift):.1%}"
            for name, drift in DRIFTS.items()
        )
        print(f"{n} patients a month, years with an alert: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
