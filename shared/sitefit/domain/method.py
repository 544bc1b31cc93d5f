"""The methods by which a site adapts a model, each defined once. The agent holds one `fit` for each."""

from dataclasses import dataclass
from typing import Literal

MethodKey = Literal["as_is", "rethreshold", "recalibrate", "fine_tune", "site_specific"]

# What a model can have done to it: a new intercept and slope, further training of its weights, a new model
# on its terms, or inputs standardised on other patients.
Ability = Literal["calibrate", "train", "refit", "rescale"]


@dataclass(frozen=True, kw_only=True)
class Method:
    """One way to adapt a model. Whatever else it `changes`, a method sets the threshold afterwards.

    `fixes` are the metrics that cross-fitting it pins, whatever the model's worth, apart from the threshold's
    target. `epochs` is the most that one fit trains for, beyond any that the plan's fine-tuning asks for.
    One that is `advised_unasked` may be a verdict though the plan does not list it, as approvals then say.
    """

    key: MethodKey
    changes: Literal["nothing", "threshold", "risks", "weights"]
    needs: Ability | None = None
    fixes: tuple[str, ...] = ()
    epochs: int = 0
    is_default: bool = True
    advised_unasked: bool = True
    label: str  # in a table or legend
    hint: str  # in the form for a new plan
    consent: str  # ends "Test each model on this site's patients, …"
    description: str  # in a report's methods; it may quote the plan's {tuning}
    badge: str  # a verdict, as a label
    advice: str  # a verdict, as the start of a sentence
    brief_advice: str  # a verdict, within a sentence about the model

    @property
    def adapts(self) -> bool:
        return self.changes != "nothing"

    @property
    def keeps_risks(self) -> bool:
        """Its risks are the model's own, and owe nothing to the site's outcomes."""
        return self.changes in ("nothing", "threshold")

    @property
    def trains(self) -> bool:
        """It can reorder patients. Every other method ranks them as the model does."""
        return self.changes == "weights"

    @property
    def tunes(self) -> bool:
        """It trains the model's own weights, with torch, as the plan's `fine_tune` settings say."""
        return self.needs == "train"

    @property
    def from_scratch(self) -> bool:
        """It takes only the model's terms, so it owes nothing to the patients who trained the model."""
        return self.needs == "refit"


_SIMPLEST_FIRST = (
    Method(
        key="as_is",
        changes="nothing",
        label="As it is",
        hint="The model as published.",
        consent="unchanged",
        description="Nothing: the model and its threshold are used as they are.",
        badge="Keep as it is",
        advice="Keep the model as it is",
        brief_advice="keep it as it is",
    ),
    Method(
        key="rethreshold",
        changes="threshold",
        label="Local threshold",
        hint="Each site chooses its own threshold.",
        consent="with a local threshold",
        description="The threshold alone.",
        badge="Set a local threshold",
        advice="Keep the risks, and set a local threshold",
        brief_advice="set a local threshold",
    ),
    Method(
        key="recalibrate",
        changes="risks",
        needs="calibrate",
        fixes=("oe_ratio", "calibration_intercept", "calibration_slope"),
        label="Recalibrated",
        hint="Each site corrects the risks, and the ranking stays.",
        consent="recalibrated",
        description=(
            "The intercept and slope of the logit (for a risk, shrunk towards no change), then the threshold."
        ),
        badge="Recalibrate",
        advice="Recalibrate the model",
        brief_advice="recalibrate it",
    ),
    Method(
        key="fine_tune",
        changes="weights",
        needs="train",
        fixes=("oe_ratio", "calibration_intercept", "calibration_slope"),
        advised_unasked=False,
        label="Fine-tuned",
        hint="Each site goes on training the weights.",
        consent="fine-tuned",
        description=(
            "The weights, by {tuning}, then the threshold. Outside holdout, training starts from the "
            "recalibrated model, and its calibration is restored afterwards."
        ),
        badge="Fine-tune",
        advice="Fine-tune the model",
        brief_advice="fine-tune it",
    ),
    Method(
        key="site_specific",
        changes="weights",
        needs="refit",
        fixes=("oe_ratio", "calibration_intercept"),
        epochs=200,  # two learning rates, for up to 100 epochs each
        is_default=False,
        label="Trained locally",
        hint="A baseline that each site trains from scratch.",
        consent="trained again from scratch",
        description=(
            "Everything: a model with the same terms and layers is trained from scratch. Trees get a "
            "logistic model."
        ),
        badge="Refit locally",
        advice="Refit the model on local patients",
        brief_advice="refit it",
    ),
)
METHODS = {method.key: method for method in _SIMPLEST_FIRST}
DEFAULT_METHODS = tuple(method.key for method in _SIMPLEST_FIRST if method.is_default)

# The one method that is run for a model at the site whose patients trained it.
AT_DEVELOPMENT_SITE: MethodKey = "site_specific"
