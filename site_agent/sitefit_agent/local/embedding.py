"""How sites differ: the t-SNE of positive cases in Figure 1 of Yang et al. (npj Digit Med 2022;5:69).

Each point is a patient, so this runs only on a local multi-centre file. No plan can ask for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.installing import how_to_install
from sitefit.models.design import Design
from sitefit.progress import stage
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.legend import LOOKS
from sitefit.reporting.charts.plot import Point, Series
from sitefit.reporting.charts.scatter import Scatter
from sitefit.reporting.document import Figure, Table
from sitefit.stats.inputs import Floats, Indices
from sitefit_agent.data.centres import chosen_sites
from sitefit_agent.data.snapshot import Data, Mapping, Snapshot
from sitefit_agent.learning.preprocess import fresh_preprocessing
from sitefit_agent.learning.splits import lots

PERPLEXITY = 30
NEIGHBOURS = 10
FEWEST_CASES = 20
MOST_CASES = 20_000
USUAL_CASES = 3000


@dataclass(frozen=True)
class SiteCases:
    """One site's cases, and the share of their neighbours that are its own: as found, and by chance."""

    site: str
    cases: int
    drawn: int
    own_neighbours: float
    by_chance: float


@dataclass(frozen=True, eq=False)
class Embedding:
    """For each case that is drawn: its two coordinates, its place in `sites`, and its row in the file."""

    points: Floats
    site: Indices
    rows: Indices
    sites: tuple[SiteCases, ...]
    simulated: bool
    notes: tuple[str, ...] = ()

    @cached_property
    def figure(self) -> Figure:
        title = "Patients with the outcome, by site (t-SNE)"
        series = tuple(
            Series(
                each.site, tuple(Point(*at) for at in self.points[self.site == place].tolist()), look, False
            )
            for place, (each, look) in enumerate(zip(self.sites, LOOKS, strict=False))
        )
        x, y = (
            Axis.fitting(f"t-SNE {axis + 1}", self.points[:, axis].tolist(), format="~f") for axis in range(2)
        )
        rows = (
            {"Site": each.site, "Cases": f"{each.cases:,}", "Drawn": f"{each.drawn:,}"}
            | {"Neighbours from the same site": f"{each.own_neighbours:.0%}"}
            | {"If sites were alike": f"{each.by_chance:.0%}"}
            for each in self.sites
        )
        note = f"A case's neighbours are its {NEIGHBOURS} nearest in the standardised features."
        return Figure(
            key="tsne",
            title=title,
            reading="Each point is a patient, and similar patients lie close. An island of one colour is a "
            "site unlike the rest. The axes, and the distances between islands, have no meaning.",
            alternative=f"Scatter plot of {len(self.points):,} patients from {len(self.sites)} sites.",
            table=Table.of(title, rows, note),
            chart=Scatter(series, x, y),
            simulated=self.simulated,
            printed_with_table=True,
        )


def tsne(
    data: Data,
    *,
    site_column: str,
    outcome: str,
    features: Sequence[str],
    sites: Sequence[str] = (),
    most_cases: int = USUAL_CASES,
    mapping: Mapping = None,
    seed: int = 0,
) -> Embedding:
    """Lay out the patients with the outcome at up to six `sites`: by default, those that have most.

    Features are imputed and standardised over all of those sites at once, since scaling each apart would hide
    how they differ. Past `most_cases`, a random sample is drawn.
    """
    try:
        from sklearn.manifold import TSNE
    except ImportError:
        raise BadInput(f"t-SNE needs scikit-learn, which is absent. {how_to_install('tsne')}") from None
    if not FEWEST_CASES <= most_cases <= MOST_CASES:
        raise BadInput(f"The most cases to draw is {most_cases:,}. Give {FEWEST_CASES} to {MOST_CASES:,}.")
    if isinstance(features, str) or len(features) < 2:
        raise BadInput("t-SNE needs a list of two or more features. Name more columns.")

    snapshot = Snapshot.of(data, mapping=mapping)
    cohort = snapshot.untimed(outcome).cohort(snapshot.infer_features(features), outcome)
    labels, site_of_row = snapshot.labels(site_column)
    site = site_of_row[cohort.rows]
    counts = np.bincount(site[cohort.outcome.event & (site >= 0)], minlength=len(labels))
    cases_at = dict(zip(labels, counts.tolist(), strict=True))
    where = f'{snapshot.table.source}, column "{site_column}"'
    names = chosen_sites(cases_at, sites, where, usual=len(LOOKS), most=len(LOOKS))
    # The last entry is for the rows with no site.
    place = np.array([names.index(label) if label in names else -1 for label in labels] + [-1])[site]

    notes = cohort.notes()
    if siteless := np.count_nonzero(cohort.outcome.event & (site < 0)):
        notes.append(f"Left out {siteless:,} patients with the outcome and no site.")
    if elsewhere := np.count_nonzero(cohort.outcome.event & (site >= 0) & (place < 0)):
        notes.append(f"Left out {elsewhere:,} patients with the outcome at other sites.")

    cases = np.flatnonzero(cohort.outcome.event & (place >= 0))
    cases = cases[np.argsort(lots(cohort.patient_key[cases], seed=seed), kind="stable")[:most_cases]]
    inputs = _standardised(Design(cohort.features), cohort.values[cases], where)
    layout = TSNE(perplexity=min(PERPLEXITY, (len(cases) - 1) / 3), random_state=seed % 2**32)
    with stage(f"Laying out {len(cases):,} patients by t-SNE"):
        return Embedding(
            points=layout.fit_transform(inputs).astype(float),
            site=place[cases],
            rows=cohort.rows[cases].astype(np.intp),
            sites=_mixing(inputs, place[cases], {name: cases_at[name] for name in names}),
            simulated=snapshot.dataset.simulated,
            notes=tuple(notes),
        )


def _standardised(design: Design, values: Floats, where: str) -> Floats:
    if len(values) < FEWEST_CASES:
        raise BadInput(
            f"{where}: these sites have {len(values)} patients with the outcome, and t-SNE needs "
            f"{FEWEST_CASES}. Check the outcome's column, or choose larger sites.",
            code=Code.TOO_FEW_EVENTS,
        )
    inputs = design.inputs(values, fresh_preprocessing(design, values))
    if not np.ptp(inputs, axis=0).any():
        raise BadInput("Every patient with the outcome has the same values. Name features that vary.")
    return inputs


def _mixing(inputs: Floats, site: Indices, cases_at: dict[str, int]) -> tuple[SiteCases, ...]:
    """Measured before the embedding, which can make islands out of nothing."""
    from sklearn.neighbors import NearestNeighbors

    nearest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(inputs).kneighbors(return_distance=False)
    own = np.bincount(site, (site[nearest] == site[:, None]).mean(axis=1), len(cases_at)).tolist()
    drawn = np.bincount(site, minlength=len(cases_at)).tolist()
    return tuple(
        SiteCases(name, cases, count, shares / max(count, 1), max(count - 1, 0) / (len(site) - 1))
        for (name, cases), count, shares in zip(cases_at.items(), drawn, own, strict=True)
    )
