"""Labelled rows need neither a user nor an item."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena import InputError
from recarena.config.plan import load_plan
from recarena.data.loading import load_given
from recarena.data.spec import DataSpec
from recarena.evaluation.bootstrap import resample
from recarena.experiment.autoconfig import choose_experiment
from recarena.experiment.prepare import prepare_experiment
from recarena.protocol.outputs import Output

LABEL = {"label": "label"}
SPARSE_FIELDS = "0 0:5:1 2:23:1\n1 1:17:1 2:20:1\n0 2:22:1\n1 0:7:1 1:16:1 2:24:1\n"


def make_clicks(row_count=200):
    """Only `site` decides the label."""
    rng = np.random.default_rng(0)
    is_news = rng.random(row_count) < 0.5
    columns = {
        "label": (rng.random(row_count) < np.where(is_news, 0.8, 0.1)).astype(int),
        "width": rng.integers(5000, size=row_count),
        "site": np.where(is_news, "news", "shop"),
        "device": rng.choice(["phone", "desk"], row_count),
    }
    return pd.DataFrame(columns)


def get_context_names(data):
    return [field.name for field in data.context]


def test_table_without_ids_keeps_every_row(save):
    data = recarena.load(save(make_clicks().to_csv(index=False)), columns=LABEL)
    assert repr(data) == "<Dataset ratings: 200 rows, 0 users, 0 items>"
    assert recarena.load(data.spec).interactions.equals(data.interactions)


def test_compare_requires_context_for_table_without_ids(save):
    data = recarena.load(save(make_clicks().to_csv(index=False)), columns=LABEL)
    with pytest.raises(InputError, match="--context width --context site --context device"):
        choose_experiment(data, [], trials=0)


def test_split_treats_duplicate_rows_without_user_independently():
    data = recarena.load(make_clicks(), columns=LABEL, context="site")
    plan = load_plan({"dataset": "clicks.csv", "models": ["native.click_rate"]})
    assert len(prepare_experiment(plan, data).folds[0].test) == 40


def test_table_without_ids_drops_non_data_rows(save):
    text = make_clicks(20).to_csv(index=False)
    data = recarena.load(save(text + ",,,\n" + text), columns=LABEL)
    assert {step.reason: step.rows for step in data.dropped} == {"empty": 1, "the header again": 1}


def test_fractions_are_not_inferred_as_ids():
    frame = pd.DataFrame({"x": [0.31, 20.2], "y": [0.77, 11.1], "label": [0, 1]})
    assert repr(recarena.load(frame, columns=LABEL)) == "<Dataset data: 2 rows, 0 users, 0 items>"


@pytest.mark.parametrize(
    "frame",
    [
        make_clicks()[["site", "width", "device", "label"]],
        make_clicks().rename(columns={"site": "shopper_id"}),
    ],
    ids=["position", "name"],
)
def test_ambiguous_ids_are_resolved_by_none(frame):
    with pytest.raises(InputError, match="give none as its COLUMN"):
        recarena.load(frame, columns=LABEL)
    data = recarena.load(frame, columns=LABEL | {"user": "none", "item": "none"})
    assert len(data.rows) == 200


def test_none_is_refused_without_a_label():
    with pytest.raises(InputError, match="only labelled rows can have no user"):
        recarena.load(make_clicks(), columns={"user": "none"})


def test_item_without_a_user_is_read():
    frame = make_clicks().rename(columns={"site": "item"})
    data = recarena.load(frame, columns=LABEL, context=["width", "device"])
    assert repr(data) == "<Dataset data: 200 rows, 0 users, 2 items>"


def test_labelled_rows_with_a_missing_user_are_kept():
    frame = pd.DataFrame({"user": [7, None, "NULL", None], "item": "a", "label": [1, 0, 1, 2]})
    data = recarena.load(frame, columns=LABEL)
    assert data.interactions["user"].tolist() == [7, "", ""]


def test_rows_with_a_missing_user_have_no_previous_item():
    columns = {"user": [None, None, "u1", "u1"], "item": [*"abab"], "label": [0, 1, 0, 1]}
    data = recarena.load(
        pd.DataFrame(columns), columns=LABEL, context="previous_item", ordered=True
    )
    assert data.interactions["previous_item"].tolist() == ["", "", "", "a"]


def test_sparse_first_fields_of_libffm_are_context(save):
    data = recarena.load(save(SPARSE_FIELDS), layout="libsvm")
    assert data.interactions["field 0"].tolist() == ["5", "", "", "7"]
    assert recarena.load(data.spec).interactions.equals(data.interactions)


def test_libsvm_with_only_numeric_features_is_read(save):
    data = recarena.load(save("1 1:2.5 2:7\n-1 1:3.5 2:4\n"), layout="libsvm")
    assert get_context_names(data) == ["index 1", "index 2"]


def test_test_file_has_no_ids_if_the_training_file_has_none(save):
    test = save("0 0:5:1 1:16:1 2:23:1\n", "test.txt")
    data = load_given(save(SPARSE_FIELDS), test, DataSpec(layout="libsvm"))
    assert data.interactions["field 1"].tolist() == ["", "17", "", "16", "16"]


def prepare_clicks(frame, **keys):
    plan = load_plan({"dataset": "clicks.csv", "models": ["native.click_rate"], **keys})
    return prepare_experiment(plan, recarena.load(frame, columns=LABEL, context="site"))


def test_compare_chooses_no_per_user_metric_without_users(save):
    data = recarena.load(save(make_clicks().to_csv(index=False)), columns=LABEL, context="site")
    prepared = choose_experiment(data, ["native.click_rate"], trials=0)
    assert prepared.experiment.metrics == ("logloss", "roc_auc")


def test_gauc_is_refused_without_users():
    with pytest.raises(InputError, match="gauc needs a user column"):
        prepare_clicks(make_clicks(), metrics=["gauc"])


def test_bootstrap_without_users_treats_rows_as_independent():
    frame = make_clicks(2000)
    prepared = prepare_clicks(frame, split={"method": "kfold", "folds": 4})
    sums = []
    for evaluator in prepared.evaluators:
        output = Output(predictions=np.full(len(evaluator.fold.test), 0.2))
        sums.append(evaluator.score(output, prepared.metrics).sums["logloss"])
    resampled, population_size = resample([sums], seed=0)
    losses = -np.log(np.where(frame["label"], 0.2, 0.8))
    assert population_size == 2000
    assert resampled.std() == pytest.approx(losses.std() / np.sqrt(2000), rel=0.1)


def test_gauc_excludes_rows_without_user():
    frame = make_clicks().assign(user=["u1", None] * 100, item="a")
    prepared = prepare_clicks(frame)
    test = prepared.folds[0].test
    is_anonymous = test.users == prepared.encoded.users.anonymous_code
    output = Output(predictions=np.where(is_anonymous, 1 - test.ratings, test.ratings))
    scores = prepared.evaluators[0].score(output, prepared.metrics)
    assert scores.values["gauc"] == pytest.approx(1)


@pytest.fixture(scope="module")
def model_without_ids():
    data = recarena.load(make_clicks(), columns=LABEL, context="site")
    with recarena.model("native.bayes_fm", samples=20, factors=2).fit(data) as model:
        yield model


@pytest.mark.parametrize("user", [None, "unknown_user"])
def test_model_without_ids_predicts_from_context(model_without_ids, user):
    news, shop = model_without_ids.predict(user, None, context={"site": ["news", "shop"]})
    assert news - shop > 0.4


def test_model_without_ids_refuses_to_recommend(model_without_ids):
    with pytest.raises(InputError, match="no item column"):
        model_without_ids.recommend(None)


def test_ignoring_an_unreadable_label_is_not_advised():
    with pytest.raises(InputError, match="not a number") as error:
        recarena.load(make_clicks(3).assign(label=["0", "1", "#DIV/0!"]), columns=LABEL)
    assert "--ignore" not in str(error.value)


def test_ids_in_the_range_of_unix_times_stay_ids(save):
    path = save("1500000001,7,0\n1500000002,8,1\n")
    assert recarena.load(path, columns={"label": 2}).user_ids.tolist() == [
        "1500000001",
        "1500000002",
    ]
