"""The author's model, behind one interface whichever library made it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats, Layer
from sitefit.models.importers import boosters, networks
from sitefit.models.importers.ensemble import Ensemble
from sitefit.models.importers.outputs import event_sign
from sitefit.models.importers.parts import refuse_stored_rows, unwrapped
from sitefit.models.importers.translation import Input, Translation, Untranslatable, is_a
from sitefit.models.network import layer_weights

# By the name of a class, or else of a library.
_LAYERS: dict[str, Callable[[Any], list[Layer]]] = {
    "TorchClassifier": networks.from_torch,
    "LogisticRegression": networks.from_logistic,
    "SGDClassifier": networks.from_logistic,
    "LinearDiscriminantAnalysis": networks.from_logistic,
    "CalibratedLine": networks.from_logistic,
    "Regression": networks.from_logistic,
    "MLPClassifier": networks.from_mlp,
}
_TREES: dict[str, Callable[[Any, Ensemble], Translation]] = {
    "ForestClassifier": boosters.from_forest,
    "DecisionTreeClassifier": boosters.from_forest,
    "GradientBoostingClassifier": boosters.from_gradient_boosting,
    "HistGradientBoostingClassifier": boosters.from_histogram_boosting,
    "lightgbm": boosters.from_lightgbm,
}


class OriginalModel:
    """An estimator, and the fitted steps that come before it."""

    def __init__(self, model: Any, preprocessor: Any, event: object) -> None:
        if is_a(model, "Module"):
            from sitefit.models.importers.torch_modules import TorchClassifier

            model = TorchClassifier(model)
        self._model, self._before = model, [] if preprocessor is None else [preprocessor]
        steps, self.estimator = unwrapped(model)
        self.steps = self._before + steps
        self._check_estimator()
        self.sign = event_sign(list(getattr(self.estimator, "classes_", (0, 1))), event, "`event=`")

    @property
    def own_threshold(self) -> float | None:
        """The risk from which a tuned or fixed-threshold classifier predicts the event."""
        model = self._model.steps[-1][1] if is_a(self._model, "Pipeline") else self._model
        cut = getattr(model, "best_threshold_", getattr(model, "threshold", None))
        on_risks = getattr(model, "response_method", None) in ("auto", "predict_proba")
        return float(cut) if on_risks and isinstance(cut, float) and self.sign > 0 else None

    def columns(self, rows: pd.DataFrame) -> list[str] | None:
        """The names of the columns that it was fitted on, in order, if it kept them."""
        first = [*self.steps, self.estimator][0]
        booster = getattr(first, "booster_", first)
        if hasattr(booster, "feature_name"):
            # LightGBM writes spaces as underscores, and would not notice columns in another order.
            kept = booster.feature_name()
            spelt = {name.replace(" ", "_"): name for name in rows.columns}
            return None if kept[0] == "Column_0" else [spelt.get(name, name) for name in kept]
        if library_of(first) == "catboost":
            return None if (first.feature_names_ or ["0"])[0] == "0" else list(first.feature_names_)
        for holder in (first, *([] if self._before else [self._model])):
            names = getattr(holder, "feature_names_in_", getattr(holder, "feature_names", None))
            if names is not None:
                return list(names)
        return None

    def given(self, rows: pd.DataFrame) -> Any:
        """The rows in the container that it was fitted on."""
        return rows if self.columns(rows) else _array(rows)

    def inputs(self, rows: pd.DataFrame) -> Floats:
        """What the steps hand to the estimator, with any categories or text as codes."""
        data = self.transformed(rows, "made-up rows")
        if isinstance(data, pd.DataFrame) or getattr(data, "dtype", None) == np.object_:
            data = pd.DataFrame(data).infer_objects()
            text = [name for name, column in data.items() if pd.api.types.infer_dtype(column) == "string"]
            data = data.astype(dict.fromkeys(text, "category"))
        return as_numbers(data)

    def risks(self, rows: pd.DataFrame, what: str) -> Floats:
        """`what` names the rows in an error."""
        estimator = self.estimator
        # The whole model answers if it can, so that nothing is assumed of how it uses its parts.
        whole = hasattr(self._model, "predict_proba")
        data = self.transformed(rows, what, self._before if whole else self.steps)
        try:
            with blaming(estimator, what):
                if is_a(estimator, "TorchClassifier"):
                    data = as_numbers(data)
                if not is_a(estimator, "Booster"):
                    risks = (self._model if whole else estimator).predict_proba(data)[:, 1]
                elif library_of(estimator) == "xgboost":
                    rounds = (0, boosters.best_rounds(estimator))
                    risks = estimator.inplace_predict(data, iteration_range=rounds)
                else:
                    risks = estimator.predict(data)
        except BadInput:
            self.transformed(rows, what)  # which blames a step, if the fault is a step's
            raise
        risks = np.asarray(risks, dtype=np.float64)
        return risks if self.sign > 0 else 1 - risks

    def transformed(self, rows: pd.DataFrame, what: str, steps: Sequence[Any] | None = None) -> Any:
        data = self.given(rows)
        for step in self.steps if steps is None else steps:
            with blaming(step, what):
                data = step.transform(data)
        return data

    def _check_estimator(self) -> None:
        estimator = self.estimator
        refuse_stored_rows(estimator)
        if is_a(estimator, "BaseSearchCV"):
            raise BadInput("Cannot import a search that has no best model. Fit it, with refit=True.")
        if not is_a(estimator, "Booster", "CalibratedLine") and not hasattr(estimator, "predict_proba"):
            fix = "a logistic loss" if not is_a(estimator, "VotingClassifier") else 'voting="soft"'
            raise BadInput(
                f"Cannot import this {type(estimator).__name__}, which gives no risks. Refit it as a "
                f"classifier with {fix}."
            )


def translated(
    estimator: Any, sample: Any, inputs: list[Input], features: Sequence[Feature], sign: int
) -> Translation:
    """`sample` is some of what the estimator receives. Raises Untranslatable if it is no layers or trees."""
    ensemble = Ensemble(inputs, features, sign)
    if library_of(estimator) == "xgboost":
        return boosters.from_xgboost(estimator, ensemble, sparse=hasattr(sample, "nnz"))
    for kind, translate in _TREES.items():
        if is_a(estimator, kind) or kind == library_of(estimator):
            return translate(estimator, ensemble)
    return replace(as_layers(estimator, sign), inputs=inputs)


def as_layers(estimator: Any, sign: int) -> Translation:
    for kind, read in _LAYERS.items():
        if is_a(estimator, kind):
            *layers, (weight, bias) = read(estimator)
            weights = layer_weights([*layers, (sign * weight, sign * bias)])
            return Translation(weights, [], {"kind": "mlp" if layers else "logistic"})
    raise Untranslatable


def library_of(part: Any) -> str:
    return type(part).__module__.partition(".")[0]


def as_numbers(data: Any) -> Floats:
    if isinstance(data, pd.DataFrame):
        codes = {name: column.cat.codes for name, column in data.select_dtypes("category").items()}
        return np.column_stack(
            [codes.get(name, column).to_numpy(np.float64, na_value=np.nan) for name, column in data.items()]
        )
    return np.array(data.toarray() if hasattr(data, "toarray") else data, dtype=np.float64)


@contextmanager
def blaming(part: Any, what: str) -> Iterator[None]:
    """Turns whatever a library raises into an error that names the part that raised it."""
    name = part.name if is_a(part, "TorchClassifier") else type(part).__name__
    try:
        # Made-up rows draw warnings of unknown levels and undefined logarithms, which are no fault.
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    except Exception as error:  # Each library has its own kinds.
        if is_a(error, "NotFittedError"):
            raise BadInput(f"The model's {name} has not been fitted. Pass a fitted classifier.") from error
        raise BadInput(
            f"The original model cannot predict for {what}, because its {name} raises "
            f"{type(error).__name__}: {error}\n"
            "It must predict for rows with the columns and types that it was fitted on, and for other values."
        ) from error


def _array(rows: pd.DataFrame) -> Any:
    """For an original that was fitted without names. pandas would turn a mixture of numbers into objects."""
    if not all(map(pd.api.types.is_numeric_dtype, rows.dtypes)):
        return rows.to_numpy()
    common = np.result_type(*(getattr(each, "numpy_dtype", each) for each in rows.dtypes))
    return rows.to_numpy(common if common.kind == "f" else np.float64, na_value=np.nan)
