"""ONNX files, and the rules that keep a graph data. Every patient here is simulated."""

import pickle

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper
from scipy.special import expit
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from sitefit import BadInput, Model
from sitefit.domain.codes import Code
from sitefit.models import import_model
from sitefit.models.container import pack
from sitefit.models.graph.parsing import parsed
from tests.models.graphs import ROWS, WEIGHTS, graph, imported, node
from tests.support.command import sitefit

DIED = (ROWS.age - ROWS.sbp / 3 > 10).astype(int)
MATRIX = ROWS.to_numpy(np.float32)


def branch(name):
    output = helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
    return helper.make_graph([node("Identity", ["x"], [name])], name, [], [output])


def outside(**form):
    model = graph(**form)
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights.bin")
    return model


def circular_tree(**form):
    tree = node(
        "TreeEnsembleRegressor",
        ["x"],
        ["z"],
        domain="ai.onnx.ml",
        n_targets=2,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0, 1, 0],
        nodes_modes=["BRANCH_LEQ", "BRANCH_LEQ", "LEAF"],
        nodes_values=[50.0, 100.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 2, 0],
        target_treeids=[0],
        target_nodeids=[2],
        target_ids=[0],
        target_weights=[1.0],
    )
    tree.output[0] = "leaves"
    kind = form.get("kind", TensorProto.FLOAT)
    return graph(tree, node("Cast", ["leaves"], ["z"], to=kind), **form)


def blown_up(size, *more, **form):
    nodes = [node("Expand", ["x", "size"], ["large"]), *more, node("Identity", ["x"], ["z"])]
    return graph(*nodes, size=np.array([size, size, 1, 2]), square=np.array([-1, size]), **form)


def slow(**form):
    squared = [
        node("Reshape", ["large", "square"], ["flat"]),
        node("Transpose", ["flat"], ["turned"]),
        node("MatMul", ["turned", "flat"], ["product"]),
    ]
    return blown_up(400, *squared, **form)


def sized_by_data(**form):
    sizes = [
        node("Cast", ["x"], ["whole"], to=TensorProto.INT64),
        node("Reshape", ["whole", "flat"], ["size"]),
    ]
    nodes = [*sizes, node("ConstantOfShape", ["size"], ["large"]), node("Identity", ["x"], ["z"])]
    return graph(*nodes, flat=np.array([-1]), **form)


def with_empty_parts(model):
    model.graph.MergeFromString(b"\x0a\x00" * 300_000)
    return model


def one(kind, *inputs, **settings):
    return lambda **form: graph(node(kind, ["x", *inputs], ["z"], **settings), **form)


BROKEN = {
    r"a loop or a branch \(Loop\)": one("Loop", body=branch("a")),
    r"a loop or a branch \(If\)": one("If", then_branch=branch("a"), else_branch=branch("b")),
    r"a custom operator \(com.example.Run\)": one("Run", domain="com.example"),
    "RandomNormalLike, which is not on sitefit's list": one("RandomNormalLike"),
    "Relu holds more than plain values": one("Relu", hidden=branch("a")),
    "reads an outside file": outside,
    "a tree in its graph has a loop": circular_tree,
    "limit on memory": lambda **form: blown_up(100_000, **form),
    "limit on time": slow,
    "ConstantOfShape takes depends on the data": sized_by_data,
    "limit of 10,000 operators": lambda **form: graph(*[node("Relu", ["x"], ["z"])] * 10_000, **form),
    "limit of 32 MiB": lambda **form: graph(large=np.zeros(32 << 20, np.uint8), **form),
    "limit of 300,000 parts": lambda **form: with_empty_parts(graph(**form)),
    "opset 7": lambda **form: graph(opset=7, **form),
    "reads a value that no earlier one gives": one("Add", "z"),
    "Gather is malformed": one("Gather"),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return imported(graph(), tmp_path_factory.mktemp("sound"))


def forged(model, onnx):
    """A model file that holds any graph, and whose manifest takes age and sbp as they are."""
    manifest = model.manifest.model_copy(update={"terms": (), "fill": ()})
    return pack(manifest.canonical(), {"graph": np.frombuffer(onnx.SerializeToString(), np.uint8)})


@pytest.mark.parametrize("reason", BROKEN)
def test_a_graph_that_breaks_a_rule_is_refused_on_import_and_on_opening(reason, sound, tmp_path):
    with pytest.raises(BadInput, match=reason):
        imported(BROKEN[reason](), tmp_path)
    with pytest.raises(BadInput, match=reason) as refusal:
        Model.from_bytes(forged(sound, BROKEN[reason](kind=TensorProto.DOUBLE, shape=(1, 2))))
    assert refusal.value.code == Code.BAD_MODEL


def centred(**form):
    mean = node("ReduceMean", ["x", "first"], ["mean"])
    return graph(mean, node("Sub", ["x", "mean"], ["z"]), first=np.array([0]), **form)


def attending():
    scores = [node("Transpose", ["x"], ["turned"]), node("MatMul", ["x", "turned"], ["scores"])]
    return graph(*scores, node("MatMul", ["scores", "x"], ["z"]))


def reversed_rows():
    ends = {"a": [-1], "b": [-(2**62)], "axes": [0], "steps": [-1]}
    return graph(node("Slice", ["x", *ends], ["z"]), **ends)


@pytest.mark.parametrize(
    ("make", "operator"),
    [
        (centred, "ReduceMean"),
        (one("Softmax", axis=0), "Softmax"),
        (attending, "MatMul"),
        (reversed_rows, "Slice"),
    ],
)
def test_a_graph_that_mixes_patients_is_refused_from_its_shapes(make, operator, tmp_path):
    with pytest.raises(BadInput, match=f"depends on another's, through its operator {operator}"):
        imported(make(), tmp_path)


def test_mixing_that_shapes_hide_is_found_on_the_rows(tmp_path):
    shuffled = graph(
        node("Transpose", ["x"], ["turned"]), node("Reshape", ["turned", "pairs"], ["z"]), pairs=[-1, 2]
    )
    with pytest.raises(BadInput, match="depends on the others in the batch"):
        imported(shuffled, tmp_path)


def test_a_forged_graph_meets_one_patient_at_a_time_and_must_match_its_vectors(sound):
    honest = Model.from_bytes(forged(sound, graph(kind=TensorProto.DOUBLE, shape=(1, 2))))
    np.testing.assert_allclose(honest.risks(ROWS), expit(ROWS @ WEIGHTS)[0], atol=1e-6)
    mixing = centred(kind=TensorProto.DOUBLE, shape=(None, 2))
    with pytest.raises(BadInput, match="does not reproduce its own test vectors"):
        Model.from_bytes(forged(sound, mixing)).risks(ROWS)
    fields = sound.manifest.model_dump() | {"terms": (), "fill": ()}
    model = Model.from_parts(fields, Model.from_bytes(forged(sound, mixing)).weights)
    assert set(model.risks(ROWS)) == {0.5}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("classifier", "reason"),
    [(KNeighborsClassifier(), "nearest neighbours"), (SVC(), "as support vectors")],
)
def test_a_graph_that_stores_training_rows_is_refused(classifier, reason, tmp_path):
    with pytest.raises(BadInput, match=reason):
        imported(to_onnx(classifier.fit(MATRIX, DIED), MATRIX[:1], target_opset=18), tmp_path)


def test_so_is_a_kernel_written_with_plain_operators(tmp_path):
    kernel = graph(node("MatMul", ["x", "kept"], ["z"]), kept=MATRIX[:30].T, w=np.zeros((30, 1), np.float32))
    with pytest.raises(BadInput, match="stores training rows among its constants"):
        imported(kernel, tmp_path)


def test_a_converted_forest_gives_the_named_class(tmp_path):
    forest = RandomForestClassifier(5, random_state=0).fit(MATRIX, np.where(DIED, "died", "lived"))
    saved = to_onnx(forest, MATRIX[:1], target_opset=18)
    with pytest.raises(BadInput, match=r"classes are died, lived\. Say which is the outcome with --event"):
        imported(saved, tmp_path)
    model = imported(saved, tmp_path, event="died")
    np.testing.assert_allclose(model.risks(MATRIX + 1), forest.predict_proba(MATRIX + 1)[:, 0], atol=1e-6)
    assert model.declines("fine_tune") and not model.declines("recalibrate")
    assert pickle.loads(pickle.dumps(model)).risks(MATRIX).tolist() == model.risks(MATRIX).tolist()


def test_a_converted_pipeline_reads_columns_by_name_and_knows_levels_that_the_rows_lack(tmp_path):
    rows = ROWS.astype(np.float32).assign(ward=np.resize(["renal", "acute", "stroke"], len(ROWS)))
    steps = make_column_transformer((StandardScaler(), ["age", "sbp"]), (OneHotEncoder(), ["ward"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(rows, DIED)
    given = rows[rows.ward != "renal"].assign(note="unused")[["note", "ward", "sbp", "age"]]
    model = imported(to_onnx(pipeline, rows[:1], target_opset=18), tmp_path, given)
    assert [each.levels for each in model.features] == [(), (), ("acute", "renal", "stroke")]
    values = rows.assign(ward=rows.ward.map(model.features[2].levels.index))
    np.testing.assert_allclose(model.risks(values), pipeline.predict_proba(rows)[:, 1], atol=1e-6)


def test_logits_are_told_from_risks_and_shapes_may_be_computed(tmp_path):
    sizes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "first"], ["patients"]),
        node("Concat", ["patients", "rest"], ["wanted"], axis=0),
    ]
    saved = graph(*sizes, node("Reshape", ["x", "wanted"], ["z"]), first=[0], rest=[-1], w=WEIGHTS**2)
    saved.graph.node[-1].op_type = "Identity"
    saved.graph.node[0].doc_string = "/home/author/train.py"
    model = imported(saved, tmp_path)
    np.testing.assert_allclose(model.risks(ROWS), expit(ROWS @ WEIGHTS**2)[0], atol=1e-6)
    assert b"author" not in model.to_bytes()


def test_an_average_of_risks_is_no_logit_and_nor_is_a_margin(tmp_path):
    saved = graph(
        node("Div", ["x", "hundred"], ["scaled"]),
        node("Sigmoid", ["scaled"], ["z"]),
        hundred=np.float32(100),
        w=np.full((2, 1), 0.5, np.float32),
    )
    saved.graph.node[-1].op_type = "Identity"
    np.testing.assert_allclose(
        imported(saved, tmp_path).risks(ROWS), expit(ROWS / 100).mean(axis=1), atol=1e-6
    )
    with pytest.raises(BadInput, match="gives scores and no risks"):
        imported(to_onnx(LinearSVC().fit(MATRIX, DIED), MATRIX[:1], target_opset=18), tmp_path)


def test_mistakes_in_the_request_are_named(tmp_path):
    wide = ROWS.assign(hospital=1, died=DIED)
    with pytest.raises(BadInput, match="reads 2 columns, and there are 3: age, sbp and hospital"):
        imported(graph(), tmp_path, wide)
    with pytest.raises(BadInput, match='no column "pulse"'):
        imported(graph(), tmp_path, wide, features=("age", "pulse"))
    with pytest.raises(BadInput, match="a fixed number of patients"):
        imported(graph(shape=(8, 2)), tmp_path)
    with pytest.raises(BadInput, match="or one for each of two classes"):
        imported(graph(w=np.ones((2, 3), np.float32)), tmp_path)


def test_the_command_writes_a_model_and_never_opens_a_pickle(tmp_path):
    expected = imported(graph(), tmp_path, ROWS[["sbp", "age"]], features=("age", "sbp"))
    options = ["--rows", "rows.csv", "--name", "graph", "--outcome", "died", "--out", "graph.model"]
    sitefit(
        "model", "import", "model.onnx", *options, "--features", "age,sbp", "--threshold", "0.2", cwd=tmp_path
    )
    assert Model.load(tmp_path / "graph.model") == expected
    assert "runs its code" in sitefit("model", "import", "model.pkl", *options, cwd=tmp_path, status=2).stderr


def test_the_operators_that_each_patient_pays_for_do_not_grow_with_the_inputs():
    def operators(inputs):
        rows = pd.DataFrame(np.random.default_rng(1).normal(size=(200, inputs))).add_prefix("x")
        forest = CalibratedClassifierCV(RandomForestClassifier(2, max_depth=2, random_state=0), cv=2)
        original = make_pipeline(SimpleImputer(), forest).fit(rows.mask(rows > 1.5), rows.x0 > 0)
        model = import_model(original, rows.mask(rows > 1.5), name="m", outcome="y", threshold=0.2)
        return len(parsed(model.weights["graph"].tobytes()).graph.node)

    assert operators(12) == operators(3)
