"""A chart as a figure. Its table is the chart's own listing, so the two cannot disagree."""

from sitefit.reporting.cells import table
from sitefit.reporting.document import Figure
from sitefit.reporting.drawing import Chart
from sitefit.reporting.simulated import Simulated


def charted(key: str, title: str, chart: Chart, *, reading: str, shows: str, simulated: Simulated) -> Figure:
    return Figure(
        key=key,
        title=title,
        reading=reading,
        alternative=shows,
        table=table(title, chart.listing()),
        chart=chart,
        simulated=simulated,
    )
