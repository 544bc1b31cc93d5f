"""A site's release policy: the defaults, and what its own `policy.toml` changes. No plan can change it."""

import textwrap
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field

from sitefit.domain.codes import Code
from sitefit.domain.method import AT_DEVELOPMENT_SITE, METHODS
from sitefit.domain.schema import Closed
from sitefit.errors import SitefitError
from sitefit.files import read_toml
from sitefit.protocol.checking import methods_in
from sitefit.protocol.plan import FOLDS, PinnedPlan
from sitefit.protocol.release import FLOOR, Stamp

_HEADER = """\
# What may leave this site. A line that starts with # and names a setting shows its default.
# Each change is written to the audit log. Loosening a release rule is stamped on the site's results.
# Rounding, the hiding of small counts and the sign-off of weights cannot be changed.
"""

# One for each fold, and a final fit.
FITS = FOLDS + 1

Limit = Annotated[int, Field(ge=1, le=10**9)]


class Policy(Closed):
    model_config = ConfigDict(strict=True)

    standing_approval: bool = Field(
        False, description="Run any study that the coordinator sends, without approving each one."
    )
    review_every_release: bool = Field(
        False, description="Hold every release until a named person has seen its bytes."
    )
    floor: int = Field(
        FLOOR,
        ge=10,
        le=10**6,
        description="A metric needs this many patients with the outcome, and as many without. At least 10.",
    )
    max_evaluations: Limit = Field(
        200,
        description="Under standing approval, hold a release that takes one snapshot of the data past this "
        "many different evaluations (models × methods).",
    )
    min_population_difference: Limit = Field(
        20,
        description="Hold a release, or leave out a part, if subtracting others could leave fewer patients.",
    )
    patients_per_parameter: Limit = Field(
        3, description="A model developed here needs this many training patients for each of its parameters."
    )
    max_task_minutes: Limit = Field(240, description="Stop a task that has run for this long.")
    max_training_passes: Limit = Field(
        200_000,
        description="Refuse a plan that could take more passes over the data than this in training.",
    )

    @classmethod
    def load(cls, path: Path) -> Self:
        """With no file, the defaults hold."""
        return read_toml(path, cls) if path.exists() else cls()

    def to_toml(self) -> str:
        """The text of `policy.toml`: every setting explained, and commented out if it is the default."""
        parts = [_HEADER]
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            words = textwrap.fill(field.description or "", 100, initial_indent="# ", subsequent_indent="# ")
            parts.append(f"{words}\n{'# ' if value == field.default else ''}{name} = {str(value).lower()}\n")
        return "\n".join(parts)

    @property
    def loosened(self) -> tuple[Stamp, ...]:
        default = Policy()
        looser: dict[Stamp, bool] = {
            "floor": self.floor < default.floor,
            "evaluations": self.max_evaluations > default.max_evaluations,
            "similar_populations": self.min_population_difference < default.min_population_difference,
            "parameters": self.patients_per_parameter < default.patients_per_parameter,
        }
        return tuple(stamp for stamp, applies in looser.items() if applies)

    def check_cost(self, pinned: PinnedPlan) -> None:
        """Refuse a plan that is too costly, before any model is pulled or any row is read."""
        if (passes := training_passes(pinned)) > self.max_training_passes:
            raise SitefitError(
                f"Study {pinned.plan.name} could take {passes:,} training passes, and this site allows "
                f"{self.max_training_passes:,}. Ask its lead to split it, or raise max_training_passes in "
                "policy.toml.",
                code=Code.PLAN_TOO_COSTLY,
            )


def training_passes(pinned: PinnedPlan) -> int:
    """The most epochs that a plan can ask for. A monitored plan can ask for them in each period."""
    plan = pinned.plan
    if pinned.stage == "develop" and (grid := plan.develop) and grid.kind == "mlp":
        return len(grid.widths) * len(grid.learning_rates) * len(grid.dropouts) * FITS * grid.epochs
    if pinned.stage != "evaluate":
        return 0
    analyses = 1 + plan.local_scaling + plan.complete_cases + len(plan.secondary_outcomes)
    baseline, passes = METHODS[AT_DEVELOPMENT_SITE], 0
    for model in pinned.models:
        run = {METHODS[key] for key in methods_in(pinned)} | ({baseline} if model.released_by else set())
        passes += analyses * sum(each.epochs + each.tunes * plan.fine_tune.epochs for each in run)
        if baseline not in run and any(each.trains for each in run):
            passes += baseline.epochs  # the verdict may train it, to compare
    return FITS * passes
