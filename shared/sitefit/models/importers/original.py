"""The author's model, behind one interface whichever library made it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.importers import boosters, networks
from sitefit.models.importers.translation import Input, Translation, is_a, unsupported
from sitefit.protocol.feature import Feature


class Original:
    """An estimator, and the fitted steps that come before it."""

    def __init__(self, model: Any, preprocessor: Any, event: object) -> None:
        self.steps = [] if preprocessor is None else [preprocessor]
        while is_a(model, "Pipeline") or hasattr(model, "best_estimator_"):
            if is_a(model, "Pipeline"):
                self.steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
            model = model.steps[-1][1] if is_a(model, "Pipeline") else model.best_estimator_
        self._estimator = model
        self._library = type(model).__module__.partition(".")[0]
        self._sign = _sign(list(getattr(model, "classes_", (0, 1))), event)

    def columns(self, rows: pd.DataFrame) -> list[str] | None:
        """The names of the columns that it was fitted on, in order, if it kept them."""
        first = [*self.steps, self._estimator][0]
        booster = getattr(first, "booster_", first)
        if hasattr(booster, "feature_name"):
            # LightGBM writes spaces as underscores, and would not notice columns in another order.
            kept = booster.feature_name()
            spelt = {name.replace(" ", "_"): name for name in rows.columns}
            return None if kept[0] == "Column_0" else [spelt.get(name, name) for name in kept]
        names = getattr(first, "feature_names_in_", getattr(first, "feature_names", None))
        return None if names is None else list(names)

    def risks(self, rows: pd.DataFrame) -> Floats:
        data: Any = rows if self.columns(rows) else rows.to_numpy()
        for step in self.steps:
            data = step.transform(data)
        if is_a(self._estimator, "Sequential"):
            dense = data.toarray() if hasattr(data, "toarray") else data
            risks = networks.sequential_risks(self._estimator, np.array(dense, dtype=np.float64))
        elif is_a(self._estimator, "Booster"):
            xgboost = self._library == "xgboost"
            risks = self._estimator.inplace_predict(data) if xgboost else self._estimator.predict(data)
        else:
            risks = self._estimator.predict_proba(data)[:, 1]
        risks = np.asarray(risks, dtype=np.float64)
        return risks if self._sign > 0 else 1 - risks

    def translation(self, inputs: list[Input], features: Sequence[Feature]) -> Translation:
        estimator, sign = self._estimator, self._sign
        if is_a(estimator, "Sequential"):
            return networks.from_sequential(estimator, inputs, sign)
        if is_a(estimator, "LogisticRegression", "SGDClassifier"):
            return networks.from_logistic(estimator, inputs, sign)
        if is_a(estimator, "MLPClassifier"):
            return networks.from_mlp(estimator, inputs, sign)
        if is_a(estimator, "ForestClassifier", "DecisionTreeClassifier"):
            return boosters.from_forest(estimator, inputs, features, sign)
        if is_a(estimator, "GradientBoostingClassifier"):
            return boosters.from_gradient_boosting(estimator, inputs, features, sign)
        if is_a(estimator, "HistGradientBoostingClassifier"):
            return boosters.from_histogram_boosting(estimator, inputs, features, sign)
        if self._library == "xgboost":
            return boosters.from_xgboost(estimator, inputs, features, sign)
        if self._library == "lightgbm":
            return boosters.from_lightgbm(estimator, inputs, features, sign)
        raise unsupported(
            f"a {type(estimator).__name__}",
            "sitefit takes scikit-learn's logistic regression, MLP, forests and boosting, a torch "
            "Sequential, and XGBoost and LightGBM classifiers.",
        )


def _sign(classes: list[Any], event: object) -> int:
    """1 if the event is the second class, whose risk every library gives; −1 if it is the first."""
    names = ", ".join(map(str, classes[:10]))
    if len(classes) != 2:
        raise BadInput(f"The model's classes are {names}. Refit it to a yes/no outcome.")
    if event is None and classes == [0, 1]:
        return 1
    if event not in classes:
        raise BadInput(f"The model's classes are {names}. Say which is the outcome with `event=`.")
    return 1 if event == classes[1] else -1
