"""Which of several models is better, from their paired differences, or that the data cannot tell."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sitefit.domain.estimate import FEWEST_FOR_A_HEADLINE, Estimate
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import METRICS
from sitefit.results.rows import between_models
from sitefit.results.schema import Comparison, Performance, PooledComparison, PooledPerformance, Results
from sitefit.results.sentences import under_method
from sitefit.wording import capitalised, listed

_NAMES = {"auroc": "AUROC", "brier": "Brier score", "net_benefit": "net benefit"}
_MOST_NAMED = 5


@dataclass(frozen=True)
class _Contest:
    """The `differences` are the first model minus the second."""

    first: str
    second: str
    differences: Mapping[str, Estimate]

    @classmethod
    def of(cls, pair: Comparison | PooledComparison) -> Self:
        """A pooled difference counts only if it rests on enough sites."""
        usable = {
            key: each
            for key, each in pair.differences.items()
            if key in _NAMES and each.low is not None and getattr(each, "is_headline", True)
        }
        return cls(pair.model, pair.against_model, usable)

    def won_by(self, model: str) -> list[str]:
        """The measures whose whole interval favours this model."""
        return [
            key
            for key, each in self.seen_from(model).differences.items()
            if ((each.high or 0) < 0 if METRICS[key].direction == "lower" else (each.low or 0) > 0)
        ]

    @property
    def winner(self) -> str | None:
        """The model that is shown to be better on some measure, and worse on none."""
        ahead = [model for model in (self.first, self.second) if self.won_by(model)]
        return ahead[0] if len(ahead) == 1 else None

    def seen_from(self, model: str) -> Self:
        if model == self.first:
            return self
        negated = {key: each.negated() for key, each in self.differences.items()}
        return replace(self, first=self.second, second=self.first, differences=negated)


def better_model(results: Results) -> str:
    """Models are compared as they are or, failing that, under the simplest method that has a comparison."""
    models = list(dict.fromkeys(row.model for row in results.results))
    if len(models) < 2:
        return ""
    method, contests, where = _evidence(results)
    if not contests:
        return _too_few_sites(results, models)
    under = under_method(method)
    said = (
        _of_two(contests[0], under, where, results.benefit_threshold)
        if len(models) == 2
        else _of_many(contests, leading_models(results), where + under)
    )
    fair = [_Contest.of(each) for each in results.pooled_comparisons_with_inputs if each.method == method]
    if any(each.differences for each in fair) and (best := _best(fair, models)) != _best(contests, models):
        said += (
            f" Without the sites that lack inputs, {f'{best} is better' if best else 'the data cannot tell'}."
        )
    return said


def _best(contests: Sequence[_Contest], models: Sequence[str]) -> str | None:
    """To be called the best, a model must beat every other, so their number needs no allowance."""
    return next((model for model, wins in _record(contests).items() if wins == len(models) - 1), None)


def leading_models(results: Results) -> list[str]:
    """Every model, from the one that wins the most comparisons. Ties go to the higher pooled AUROC."""
    record = _record(_evidence(results)[1])
    rows: Sequence[Performance | PooledPerformance] = results.pooled or results.results
    areas = {
        each.model: each.metrics["auroc"].value or 0 for each in reversed(rows) if "auroc" in each.metrics
    }
    models = dict.fromkeys(row.model for row in results.results)
    return sorted(models, key=lambda model: (-record[model], -areas.get(model, 0)))


def _record(contests: Iterable[_Contest]) -> Counter[str]:
    """Each model's wins less its losses."""
    record: Counter[str] = Counter()
    for each in contests:
        if winner := each.winner:
            record[winner] += 1
            record[each.seen_from(winner).second] -= 1
    return record


def _evidence(results: Results) -> tuple[MethodKey, list[_Contest], str]:
    """The method, its contests and where they were held: over the sites, or at the only one."""
    at_sites = _at_external_sites(results)
    sites = {each.site for each in at_sites}
    pairs: Sequence[Comparison | PooledComparison] = (
        at_sites if len(sites) == 1 else results.pooled_comparisons
    )
    # A model that is trained again from scratch keeps only the terms of the one that the study asks about.
    ran = {row.method for row in results.results if not METHODS[row.method].from_scratch}
    for method in filter(ran.__contains__, METHODS) if ran else METHODS:
        chosen = [each for each in pairs if each.method == method and each.model != each.against_model]
        if contests := [found for each in chosen if (found := _Contest.of(each)).differences]:
            if len(sites) == 1:
                return method, contests, f"at {site}" if (site := sites.pop()) else "in these patients"
            counts = {getattr(one, "sites", 0) for each in contests for one in each.differences.values()}
            return method, contests, f"across {'up to ' * (len(counts) > 1)}{max(counts)} external sites"
    return "as_is", [], ""


def _at_external_sites(results: Results) -> list[Comparison]:
    at_home = {(row.site, row.model) for row in results.results if row.development_site}
    return between_models(results.comparisons, apart=at_home)


def _of_two(contest: _Contest, under: str, where: str, threshold: float | None) -> str:
    contest = contest.seen_from(contest.winner or contest.second)
    first, second = contest.first, contest.second
    figures = listed(
        [f"{_measure(key, threshold)} by {_change(key, each)}" for key, each in contest.differences.items()]
    )
    ours, theirs = (listed([_NAMES[key] for key in contest.won_by(model)]) for model in (first, second))
    if contest.winner:
        said = f"{first} is the better model{under}, on {ours}"
    elif ours:
        said = (
            f"The data cannot tell which model is better{under}: {first} wins on {ours}, {second} on {theirs}"
        )
    else:
        said = f"The data cannot tell whether {first} or {second} is the better model{under}"
    return f"{said}. {capitalised(where)}, using {first} in place of {second} changes {figures}."


def _of_many(contests: Sequence[_Contest], ranked: Sequence[str], where: str) -> str:
    best, *others = ranked
    met = {
        own.second: own.winner
        for each in contests
        if best in (each.first, each.second)
        for own in [each.seen_from(best)]
    }
    beaten = [model for model in others if met.get(model) == best]
    if beaten == others:
        return f"{best} is the best of the {len(ranked)} models: {where}, it is better than each other one."
    said = f"The data cannot tell which of the {len(ranked)} models is best: {where}"
    if not any(each.winner for each in contests):
        return f"{said}, none is shown to be better than another."
    standing = {
        "is better than": beaten,
        "is not shown to beat": [model for model in met if model not in beaten],
        "was not compared with": [model for model in others if model not in met],
    }
    parts = [f"{words} {_named(models)}" for words, models in standing.items() if models]
    return f"{said}, {best} {listed(parts)}."


def _too_few_sites(results: Results, models: Sequence[str]) -> str:
    said = (
        f"The data cannot tell which model is better overall, which needs a comparison at "
        f"{FEWEST_FOR_A_HEADLINE} sites where neither was developed."
    )
    pairs = [each for each in _at_external_sites(results) if len(models) == 2 and each.method == "as_is"]
    at = results.benefit_threshold
    local = [
        f"{winner} is better on {listed([_measure(key, at) for key in found.won_by(winner)])} at {each.site}"
        for each in pairs
        if (winner := (found := _Contest.of(each)).winner)
    ]
    return f"{said} So far, {listed(local)}." if local else said


def _named(models: Sequence[str]) -> str:
    return listed(models) if len(models) <= _MOST_NAMED else f"{len(models)} of them"


def _measure(key: str, threshold: float | None) -> str:
    return _NAMES[key] + (f" at a threshold of {threshold:g}" if key == "net_benefit" and threshold else "")


def _change(key: str, difference: Estimate) -> str:
    return difference.text(3 if key == "auroc" else 4, sign="+")
