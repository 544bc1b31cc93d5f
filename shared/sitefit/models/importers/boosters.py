"""Tree ensembles from XGBoost, LightGBM and scikit-learn."""

import json
import warnings
from typing import Any

import numpy as np

from sitefit.models.importers.ensemble import Ensemble
from sitefit.models.importers.translation import (
    Translation,
    Untranslatable,
    is_a,
    level_name,
    unsupported,
)

# LightGBM reads anything this close to zero as zero.
_TINY = float(np.float32(1e-35))
_LIGHTGBM_ZERO = (float(np.nextafter(-_TINY, -1)), _TINY)


def best_rounds(booster: Any) -> int:
    """The rounds that early stopping chose for an XGBoost Booster, which also keeps the later ones."""
    return int(getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1)) + 1


def from_xgboost(estimator: Any, ensemble: Ensemble, *, sparse: bool) -> Translation:
    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    if (best := best_rounds(booster)) < (rounds := booster.num_boosted_rounds()):
        if booster is estimator:
            warnings.warn(
                f"This Booster stopped early, so its best {best} rounds of {rounds} are imported: those of "
                f"predict(..., iteration_range=(0, {best})). To import them all, pass booster[:{rounds}].",
                stacklevel=4,
            )
        booster = booster[:best]
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, kind = learner["objective"]["name"], learner["gradient_booster"]["name"]
    if objective not in ("binary:logistic", "reg:logistic") or kind != "gbtree":
        raise unsupported(f"XGBoost's {kind} with {objective}", "Refit a gbtree with binary:logistic.")
    # A sparse matrix leaves its zeros out, and XGBoost reads what is left out as missing.
    numbers = np.array([getattr(estimator, "missing", None), 0 if sparse else None], dtype=np.float32)
    sentinels = numbers[np.isfinite(numbers)]
    if missing := list(zip(_before(sentinels).tolist(), sentinels.tolist(), strict=True)):
        ensemble.as_missing = dict.fromkeys(range(len(ensemble.inputs)), missing)
    base = np.float32(learner["learner_model_param"]["base_score"].strip("[]"))
    ensemble.add_constant(float(-np.log(1 / base - 1)))
    for tree in learner["gradient_booster"]["model"]["trees"]:
        conditions = np.array(tree["split_conditions"], dtype=np.float32)
        spans = zip(
            tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
        )
        right_levels = {}
        for node, start, size in spans:
            listed, missing_right = tree["categories"][start : start + size], not tree["default_left"][node]
            right_levels[node] = [
                code
                for code in ensemble.codes(tree["split_indices"][node])
                if (missing_right if code in sentinels else code in listed)
            ]
        ensemble.add(
            left=tree["left_children"],
            right=tree["right_children"],
            column=tree["split_indices"],
            # XGBoost sends x < t left, which in float32 is x ≤ the number before t.
            threshold=_before(conditions),
            missing_left=tree["default_left"],
            leaf=conditions,
            right_levels=right_levels,
        )
    return ensemble.translation(np.float32, routes_missing=True, float32_splits=True)


def _before(numbers: Any) -> Any:
    return np.nextafter(numbers, np.float32(-np.inf))


def from_lightgbm(estimator: Any, ensemble: Ensemble) -> Translation:
    dump = getattr(estimator, "booster_", estimator).dump_model()
    objective, _, steepness = dump.get("objective", "a custom objective").partition(" sigmoid:")
    if objective not in ("binary", "cross_entropy"):
        raise unsupported(f"LightGBM with {objective}", 'Refit with objective="binary".')
    weight = float(steepness or 1) / (len(dump["tree_info"]) if dump["average_output"] else 1)
    for tree in dump["tree_info"]:
        _add_lightgbm(ensemble, tree["tree_structure"], weight)
    return ensemble.translation(routes_missing=True)


def _add_lightgbm(ensemble: Ensemble, root: dict[str, Any], weight: float) -> None:
    nodes, rows, right_levels = [root], [], {}
    for index, node in enumerate(nodes):
        if node.get("leaf_coeff"):
            raise unsupported("trees with a linear model in each leaf", "Refit with linear_tree=False.")
        if "leaf_value" in node:
            rows.append((-1, 0, 0.0, False, node["leaf_value"] * weight))
            continue
        column, threshold, missing_left = node["split_feature"], node["threshold"], node["default_left"]
        if node["decision_type"] == "==":
            if not ensemble.codes(column):
                raise unsupported("a category held as numbers", 'Refit with it as .astype("category").')
            left_codes = set(map(int, threshold.split("||")))
            right_levels[index] = [code for code in ensemble.codes(column) if code not in left_codes]
            threshold, missing_left = 0.0, False
        elif node["missing_type"] == "None":
            # Where LightGBM saw no missing value in training, it reads one as zero.
            missing_left = threshold >= 0
        elif node["missing_type"] == "Zero":
            ensemble.as_missing[column] = [_LIGHTGBM_ZERO]
        rows.append((len(nodes), column, threshold, missing_left, 0.0))
        nodes += [node["left_child"], node["right_child"]]
    left, column, threshold, missing_left, leaf = map(np.array, zip(*rows, strict=True))
    ensemble.add(
        left=left,
        right=left + 1,
        column=column,
        threshold=threshold,
        missing_left=missing_left,
        leaf=leaf,
        right_levels=right_levels,
    )


def from_forest(estimator: Any, ensemble: Ensemble) -> Translation:
    trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]
    for tree in trees:
        shares = tree.value[:, 0] / tree.value[:, 0].sum(axis=1, keepdims=True)
        _add_sklearn(ensemble, tree, shares[:, 1 if ensemble.sign > 0 else 0] / len(trees))
    routes = estimator.__sklearn_tags__().input_tags.allow_nan
    return ensemble.translation(link="risk", routes_missing=routes, float32_splits=True)


def from_gradient_boosting(estimator: Any, ensemble: Ensemble) -> Translation:
    if estimator.loss != "log_loss" or not (
        estimator.init_ == "zero" or is_a(estimator.init_, "DummyClassifier")
    ):
        raise Untranslatable
    if estimator.init_ != "zero":
        ensemble.add_constant(float(np.diff(np.log(estimator.init_.class_prior_))[0]))
    for each in estimator.estimators_[:, 0]:
        _add_sklearn(ensemble, each.tree_, each.tree_.value[:, 0, 0] * estimator.learning_rate)
    return ensemble.translation(float32_splits=True)


def _add_sklearn(ensemble: Ensemble, tree: Any, leaf: Any) -> None:
    ensemble.add(
        left=tree.children_left,
        right=tree.children_right,
        column=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        leaf=leaf,
    )


def from_histogram_boosting(estimator: Any, ensemble: Ensemble) -> Translation:
    categorical = estimator.is_categorical_
    if categorical is None:
        categorical = np.zeros(len(ensemble.inputs), bool)
    # It moves its categories to the front, and codes each in sorted order.
    columns = np.argsort(~categorical, kind="stable")
    known = estimator._preprocessor.named_transformers_["encoder"].categories_ if categorical.any() else []
    if not all(ensemble.levels(column) for column in np.flatnonzero(categorical).tolist()):
        raise unsupported("a category held as numbers", 'Refit with it as .astype("category").')
    # scikit-learn has no public view of these trees. The proof would catch a change in their meaning.
    ensemble.add_constant(estimator._baseline_prediction.item())
    for [predictor] in estimator._predictors:
        nodes, right_levels = predictor.nodes, {}
        for index in np.flatnonzero(nodes["is_categorical"]):
            node = nodes[index]
            bits = np.unpackbits(
                predictor.raw_left_cat_bitsets[node["bitset_idx"]].view(np.uint8), bitorder="little"
            )
            goes_left = dict(zip(map(level_name, known[node["feature_idx"]]), bits, strict=False))
            levels = ensemble.levels(columns[node["feature_idx"]])
            right_levels[int(index)] = [
                code
                for code, level in enumerate(levels)
                if not goes_left.get(level, node["missing_go_to_left"])
            ]
        ensemble.add(
            left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
            right=nodes["right"],
            column=columns[nodes["feature_idx"]],
            threshold=nodes["num_threshold"],
            missing_left=nodes["missing_go_to_left"],
            leaf=nodes["value"],
            right_levels=right_levels,
        )
    return ensemble.translation(routes_missing=True)
