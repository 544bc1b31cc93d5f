"""`sitefit pool`: random-effects meta-analysis of a table of estimates."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.output import JsonFlag, print_either, tell
from sitefit.errors import BadInput

if TYPE_CHECKING:
    from sitefit.domain.estimate import Pooled


def pool(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with columns estimate and se.")],
    as_json: JsonFlag = False,
) -> None:
    """Pool sites' estimates, on the scale given, and predict the next site's."""
    import numpy as np

    from sitefit import stats
    from sitefit.reporting.document import Document, Facts
    from sitefit_agent.data.snapshot import Snapshot

    table = Snapshot.of(file)
    estimates, ses = table.numbers("estimate"), table.numbers("se", within=(0, math.inf))
    complete = ~np.isnan(estimates + ses)
    if not complete.any():
        raise BadInput(f"{file}: no row has both an estimate and an se. Give one row for each site.")
    missing = int(np.count_nonzero(~complete))
    pooled = replace(stats.pool(estimates[complete], ses[complete]), sites_missing=missing)
    notes = list(table.table.notes)
    if missing:
        notes.append(f"Left out {missing:,} of {len(complete):,} rows for lack of an estimate or an se.")
    tell(*notes)
    print_either(asdict(pooled) | {"notes": notes}, Document(opening=(Facts.of(_facts(pooled)),)), as_json)


def _facts(pooled: "Pooled") -> dict[str, str | None]:
    if pooled.se is None or pooled.tau2 is None:
        return {"No pooled estimate": f"{pooled.reason}."}
    # The table may be on any scale, so show as many decimals as its precision earns.
    decimals = max(1 - math.floor(math.log10(pooled.se)), 3)
    expected = pooled.prediction.text(decimals) if pooled.prediction else "too few sites to say"
    tau = f"{math.sqrt(pooled.tau2):.{decimals}f}"
    return {
        f"Pooled over {pooled.sites:,} sites (95% CI)": pooled.text(decimals),
        "A new site (95% prediction interval)": expected,
        "Between sites": f"τ = {tau}, τ² = {pooled.tau2:.3g}, I² = {pooled.i2:.0f}%",
        "Note": pooled.note and f"{pooled.note}.",
    }
