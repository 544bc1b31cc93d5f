"""The summary that Yang et al. give: at each site, the mean over the models that came from elsewhere."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from sitefit.domain.estimate import Estimate, coarsest, undefined
from sitefit.domain.grouping import grouped_by
from sitefit.results.schema import Performance, SourceMean


def source_means(results: Iterable[Performance]) -> tuple[SourceMean, ...]:
    """For each site and method that has two or more models with the paper's intervals."""
    external = (each for each in results if each.paper_intervals and not each.development_site)
    sources = grouped_by(external, lambda each: (each.site, each.method))
    return tuple(
        SourceMean(
            site=site,
            method=method,
            models=len(models),
            metrics={key: _mean(key, models) for key in models[0].paper_intervals},
        )
        for (site, method), models in sources.items()
        if len(models) > 1
    )


def _mean(key: str, models: Sequence[Performance]) -> Estimate:
    """The limits are the lowest and highest of the models' own. They are no confidence interval."""
    estimates = [each.paper_intervals[key] for each in models if key in each.paper_intervals]
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(values) < len(estimates):
        return undefined("not every model has a value")
    limits = [limit for each in estimates for limit in (each.low, each.value, each.high) if limit is not None]
    return Estimate(fmean(values), min(limits), max(limits), decimals=coarsest(estimates))
