"""The label on whatever holds simulated data."""

from typing import Literal, NamedTuple

from sitefit.wording import listed

# True if all the data are simulated. If only some sites' data are, those sites. If only the
# validation that real patients are compared with is, "baseline".
Simulated = bool | tuple[str, ...] | Literal["baseline"]

_MOST_NAMED = 3


class Label(NamedTuple):
    """The `stamp` goes on each image and printed page. The `title` and the `words` open a document."""

    stamp: str
    title: str
    words: str


def simulated_label(simulated: Simulated) -> Label:
    if isinstance(simulated, bool):
        words = "These are not real patients. Nothing here is evidence about any model or hospital."
        return Label("SIMULATED DATA", "Simulated data", words)
    if simulated == "baseline":
        words = "A baseline is from simulated patients, so alerts of drift from it are no evidence."
        return Label("SIMULATED BASELINE", "Simulated baseline", words)
    sites = listed(simulated) if len(simulated) <= _MOST_NAMED else f"{len(simulated)} sites"
    return Label(
        f"Includes SIMULATED DATA from {sites}",
        f"Includes simulated data from {sites}",
        f"The patients of {listed(simulated)} are not real. Their figures, and any that pool or compare "
        "sites, are no evidence about any model or hospital. No other site's own figures are simulated.",
    )
