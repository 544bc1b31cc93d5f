"""Carries estimators. An ensemble's members are carried one by one, and then joined as it joins them.

A member that sitefit can translate is carried in that exact form: converters round a tree's split points.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.importers.carried.category_splits import catboost_logit
from sitefit.models.importers.carried.converters import by_catboost, by_skl2onnx
from sitefit.models.importers.carried.steps import Flow, through
from sitefit.models.importers.carried.writer import OPSETS, Column, Lookup, Number, Writer
from sitefit.models.importers.original import as_numbers, library_of, translated
from sitefit.models.importers.parts import members, unwrapped
from sitefit.models.importers.translation import Input, Translation, Untranslatable, is_a, unsupported
from sitefit.models.network import Network


def carried(writer: Writer, steps: list[Any], estimator: Any, flow: Flow, *, decision: bool = False) -> str:
    """The risk of the second class, or with `decision` what the estimator's decision_function gives."""
    for step in steps:
        flow = through(writer, step, flow)
    if is_a(estimator, "CalibratedClassifierCV"):
        return _mean(writer, [_calibrated(writer, each, flow) for each in estimator.calibrated_classifiers_])
    if is_a(estimator, "StackingClassifier"):
        return _stacked(writer, estimator, flow, decision)
    if own := members(estimator):
        outputs = [
            carried(writer, *unwrapped(each), flow.part(seen), decision=decision) for each, seen in own
        ]
        return _mean(writer, outputs, getattr(estimator, "_weights_not_none", None))
    if is_a(estimator, "LinearClassifierMixin", "Regression") and (decision or is_a(estimator, "Regression")):
        line = writer.op(
            "MatMul", writer.matrix(flow.columns), np.reshape(estimator.coef_, (-1, 1)).astype(float)
        )
        line = writer.op("Add", line, np.asarray(estimator.intercept_, np.float64))
        return line if decision else _inverse_link(writer, estimator.link, line)
    if is_a(estimator, "CatBoost") and estimator.get_cat_feature_indices():
        return writer.sigmoid(catboost_logit(writer, estimator, flow.columns))
    with suppress(Untranslatable):
        return _translated(writer, estimator, flow, decision)
    return _converted(writer, estimator, flow, decision)


def _mean(writer: Writer, outputs: list[str], weights: Any = None) -> str:
    shares = np.array(np.ones(len(outputs)) if weights is None else weights, np.float64)[:, None]
    return writer.op("MatMul", writer.op("Concat", *outputs, axis=1), shares / shares.sum())


def _calibrated(writer: Writer, pair: Any, flow: Flow) -> str:
    [calibrator], decides = pair.calibrators, hasattr(pair.estimator, "decision_function")
    x = carried(writer, *unwrapped(pair.estimator), flow, decision=decides)
    if pair.method == "sigmoid":
        return writer.sigmoid(
            writer.op("Sub", writer.op("Mul", x, -float(calibrator.a_)), float(calibrator.b_))
        )
    if pair.method == "temperature":
        # It scales the logit of each class, and the first class's decision is minus the second's.
        logs = [writer.op("Log", writer.op("Add", each, 1e-12)) for each in (x, writer.op("Sub", 1.0, x))]
        logit = writer.op("Mul", x, 2.0) if decides else writer.op("Sub", *logs)
        return writer.sigmoid(writer.op("Mul", logit, float(calibrator.beta_)))
    # Isotonic regression draws straight lines between its points. skl2onnx takes the nearest point instead.
    at, risks = (
        np.asarray(each, np.float64) for each in (calibrator.X_thresholds_, calibrator.y_thresholds_)
    )
    climbed = writer.op(
        "Min", writer.op("Max", writer.op("Div", writer.op("Sub", x, at[:-1]), np.diff(at)), 0.0), 1.0
    )
    return writer.op("Add", writer.op("MatMul", climbed, np.diff(risks)[:, None]), risks[0])


def _stacked(writer: Writer, stack: Any, flow: Flow, decision: bool) -> str:
    methods = [each for each in stack.stack_method_ if each != "drop"]
    if "predict" in methods:
        raise unsupported("a stack of yes/no predictions", 'Refit with stack_method="auto".')
    columns: list[Column] = [
        Number(carried(writer, *unwrapped(each), flow, decision=method == "decision_function"))
        for (each, _), method in zip(members(stack), methods, strict=True)
    ]
    inputs = Flow(columns + flow.columns * stack.passthrough, stack.transform(flow.sample))
    return carried(writer, *unwrapped(stack.final_estimator_), inputs, decision=decision)


def _inverse_link(writer: Writer, link: str, line: str) -> str:
    match link:
        case "logit":
            return writer.sigmoid(line)
        case "probit":
            erf = writer.op("Erf", writer.cast(writer.op("Div", line, np.sqrt(2)), TensorProto.FLOAT))
            return writer.op("Div", writer.op("Add", writer.cast(erf), 1.0), 2.0)
        case "cloglog":
            return writer.op("Sub", 1.0, writer.op("Exp", writer.op("Neg", writer.op("Exp", line))))
    raise unsupported(f"a regression with the {link} link", "Refit with a logit, probit or cloglog link.")


def _converted(writer: Writer, estimator: Any, flow: Flow, decision: bool) -> str:
    matrix = writer.matrix(flow.columns)
    if is_a(estimator, "TorchClassifier"):
        model = estimator.exported(as_numbers(flow.sample)[0], OPSETS[""])
        [given], [output] = model.graph.input, model.graph.output
        width = int(np.prod([each.dim_value for each in output.type.tensor_type.shape.dim]))
        outputs = writer.spliced(model, [writer.cast(matrix, given.type.tensor_type.elem_type)])
        return writer.risk(outputs, width, estimator.gives_risks)
    if library_of(estimator) == "catboost":
        return writer.pick(by_catboost(writer, estimator, matrix), [1])
    risks = by_skl2onnx(writer, estimator, matrix, len(flow.columns), zipmap=False)
    if not decision:
        return writer.pick(risks, [1])
    if is_a(estimator, "AdaBoostClassifier", "QuadraticDiscriminantAnalysis"):
        logs = writer.op("Log", risks)
        return writer.op("Sub", writer.pick(logs, [1]), writer.pick(logs, [0]))
    raise BadInput(
        f"Cannot import the decision_function of a {type(estimator).__name__}, which an ensemble reads. "
        "Import it alone, and let each site recalibrate it."
    )


def _translated(writer: Writer, estimator: Any, flow: Flow, decision: bool) -> str:
    features = [
        Feature(name=str(index), kind="categorical", levels=each.levels)
        if isinstance(each, Lookup) and each.levels
        else Feature(name=str(index))
        for index, each in enumerate(flow.columns)
    ]
    found = translated(estimator, flow.sample, [Input(each.name) for each in features], features, 1)
    x = writer.matrix([_input(each, flow) for each in found.inputs])
    if found.fields["kind"] == "trees":
        x = _trees(writer, found, x)
    else:
        for index, (weight, bias) in enumerate(Network(found.weights, len(found.inputs)).layers):
            x = writer.op("Add", writer.op("MatMul", writer.op("Max", x, 0.0) if index else x, weight), bias)
    if decision or found.fields.get("link") == "risk":
        return x
    if library_of(estimator) != "xgboost":
        return writer.sigmoid(x)
    # Its float32 arithmetic is followed, since an isotonic calibration can magnify the last bit.
    odds = writer.as_float32(writer.op("Exp", writer.op("Neg", x)))
    return writer.as_float32(writer.op("Div", 1.0, writer.as_float32(writer.op("Add", odds, 1.0))))


def _input(given: Input, flow: Flow) -> Column:
    column = flow.columns[int(given.feature)]
    if isinstance(column, Lookup) and given.levels:
        return Lookup(column.code, [*(level in given.levels for level in column.levels), np.nan])
    return column


def _trees(writer: Writer, trees: Translation, x: str) -> str:
    roots, column, left, value, missing_left = (
        trees.weights[name] for name in ("roots", "column", "left", "value", "missing_left")
    )
    x = writer.as_float32(x) if trees.precision is np.float32 else x
    for low, high in {span for spans in trees.as_missing.values() for span in spans}:
        reads = [(low, high) in trees.as_missing.get(each, ()) for each in range(len(trees.inputs))]
        within = writer.op("And", writer.op("Greater", x, low), writer.op("LessOrEqual", x, high))
        x = writer.op("Where", writer.op("And", within, reads), np.nan, x)
    nodes = np.arange(left.size)
    tree = roots.searchsorted(nodes, side="right") - 1
    leaf, first = left == nodes, roots[tree]
    narrow = value.dtype == np.float32
    # The operator gives float32. So float64 leaves are added in two parts, of which the first loses nothing.
    reach = np.maximum.reduceat(np.abs(value) * leaf, roots).sum() or 1.0
    unit = 2.0 ** (np.ceil(np.log2(reach)) - 22)
    coarse = (value[leaf] / unit).round() * unit
    parts = np.column_stack([value[leaf]] if narrow else [coarse, value[leaf] - coarse])
    numbers = {"nodes_values": np.where(leaf, 0, value), "target_weights": parts.ravel()}
    totals = writer.op(
        "TreeEnsembleRegressor",
        writer.cast(x, TensorProto.FLOAT) if narrow else x,
        n_targets=(targets := parts.shape[1]),
        nodes_treeids=tree.tolist(),
        nodes_nodeids=(nodes - first).tolist(),
        nodes_featureids=column.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.where(leaf, 0, left - first).tolist(),
        nodes_falsenodeids=np.where(leaf, 0, left + 1 - first).tolist(),
        nodes_missing_value_tracks_true=missing_left.astype(int).tolist(),
        target_treeids=tree[leaf].repeat(targets).tolist(),
        target_nodeids=(nodes - first)[leaf].repeat(targets).tolist(),
        target_ids=list(range(targets)) * len(parts),
        **{
            name + "_as_tensor" * (not narrow): each.tolist() if narrow else numpy_helper.from_array(each)
            for name, each in numbers.items()
        },
    )
    return writer.op("MatMul", writer.cast(totals), np.ones((targets, 1)))
