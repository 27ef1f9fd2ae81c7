"""Context and clicks, from a file to a leaderboard and a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import recarena
from builtin_models import FAST_PARAMS, build_model_case

DATASET = {"path": "clicks.csv", "columns": {"label": "click"}, "context": ["sky", "tags", "heat"]}
CONTEXT_MODELS = ["xlearn.linear", "xlearn.fm", "xlearn.ffm", "torchfm.deepfm", "torchfm.nfm"]
CONTEXT_MODELS += ["torchfm.dcn", "lightgbm.gbdt", "native.bayes_fm"]


def generate_planted_clicks(rows=4000):
    """Only the context decides. Some users and values have a single row."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "user": np.where(
                rng.random(rows) < 0.02, np.arange(rows) + 99, rng.integers(40, size=rows)
            ),
            "item": rng.integers(20, size=rows),
            "sky": rng.choice(["sun", "rain"], rows),
            "tags": rng.choice(["a|b", "b|c", "c", "a"], rows),
            "heat": rng.random(rows).round(4),
        }
    )
    total = (frame["sky"] == "sun") + frame["tags"].str.contains("a") * 1 + 2 * frame["heat"]
    frame.loc[::40, "tags"] += "|rare" + frame.index[::40].astype(str)
    return frame.assign(click=(total > 2).astype(int))


@pytest.mark.parametrize("name", [*map(build_model_case, CONTEXT_MODELS)])
def test_context_parameter_enables_planted_effect(project, name):
    generate_planted_clicks().to_csv("clicks.csv", index=False)
    params = FAST_PARAMS.get(name, {}) | ({"samples": 30} if name == "native.bayes_fm" else {})
    models = [{"model": name, "params": params, "grid": {"context": [True, False]}}, "native.bias"]
    leaderboard = project.run(dataset=DATASET, models=models).leaderboard
    assert leaderboard["model"][0] == f"{name}[context=True]" and leaderboard["beats_baseline"][0]
    assert leaderboard["roc_auc"][0] > 0.95 and leaderboard["gauc"][0] > 0.95
    assert leaderboard["roc_auc"][1:].tolist() == pytest.approx([0.5, 0.5], abs=0.06)


@pytest.mark.parametrize(
    "name", [*map(build_model_case, ["xlearn.ffm", "torchfm.dcn", *CONTEXT_MODELS[-2:]])]
)
@pytest.mark.slow
def test_saved_model_uses_context(tmp_path, name):
    data = recarena.load(
        generate_planted_clicks(), **{key: DATASET[key] for key in ("columns", "context")}
    )
    cases = {"sky": ["sun", "rain", "hail", None], "tags": [["c", "a"], "c", "z", ""]}
    cases |= {"heat": [0.99999, -4, 0.5, None]}
    with recarena.model(name, **FAST_PARAMS.get(name, {})).fit(data) as model:
        model.save(tmp_path / "model")
        expected = model.predict(3, 5, context=cases)
    assert expected[0] > 0.8 > expected[2] > 0 and expected[1] < 0.1
    with recarena.load_model(tmp_path / "model") as loaded:
        np.testing.assert_array_equal(loaded.predict(3, 5, context=pd.DataFrame(cases)), expected)
        context = {"sky": "sun", "tags": ["c"], "heat": 0.5}
        lists = loaded.recommend([3], k=20, context=context, exclude_seen=False)
        scores = loaded.predict(3, lists["item"], context=context)
        np.testing.assert_allclose(lists["score"], scores, atol=1e-6)
        with pytest.raises(recarena.InputError, match="did you mean 'sky'"):
            loaded.predict(3, 5, context={"ski": "sun"})


@pytest.mark.libraries
@pytest.mark.parametrize("name", ["Linear", "FM", "FFM"])
def test_probabilities_equal_xlearns_own(project, name):
    generate_planted_clicks(600).to_csv("clicks.csv", index=False)
    project.write_file(
        "checked.py",
        f"""
        import numpy as np
        from recarena_adapters.libraries.xlearn import {name}

        class Checked({name}):
            def predict(self, pairs):
                predictions = super().predict(pairs)
                np.testing.assert_allclose(predictions, self.library_scores(pairs), atol=2e-5)
                return predictions
        """,
    )
    leaderboard = project.run(dataset=DATASET, models=["./checked.py:Checked"]).leaderboard
    assert leaderboard.loc[0, ["status", "reason"]].tolist() == ["ok", ""]


@pytest.mark.slow
def test_clicks_round_trip_through_every_command(project):
    generate_planted_clicks(1500).to_csv("clicks.csv", index=False)
    fm = {"model": "native.bayes_fm", "params": {"samples": 10, "factors": 2}}
    results = project.run(dataset=DATASET, models=[fm, "native.click_rate"])
    assert results.manifest.baseline == "native.click_rate"
    assert "identical" in project.run_cli("verify", results.folder).stdout
    project.run_cli("export", results.folder, "--to", "folds")
    train, test = (pd.read_csv(f"folds/fold-0/{name}.csv") for name in ("train", "test"))
    assert (len(train), [*test]) == (1200, ["user", "item", "label", "sky", "tags", "heat"])
    predicted = pd.read_csv("folds/fold-0/native.bayes_fm/predictions.csv")["prediction"]
    leaderboard = results.leaderboard.set_index("model")
    rate = np.full(len(test), train["label"].mean())
    assert leaderboard.loc["native.click_rate", "logloss"] == pytest.approx(
        log_loss(test["label"], rate)
    )
    assert leaderboard["roc_auc"].max() == pytest.approx(roc_auc_score(test["label"], predicted))
    bins = results.calibration.query("model == 'native.bayes_fm'")
    assert bins["observed"] @ bins["rows"] == pytest.approx(test["label"].sum())
    with pytest.raises(recarena.InputError, match="not a mean over users"):
        results.per_user("roc_auc")
    project.run_cli("report", results.folder)
    page = Path("reports/trial/README.md").read_text()
    assert "calibration.svg" in page and "use no context" in page
    Path("external").mkdir()
    Path("folds/fold-0/native.bayes_fm").rename("external/fold-0")
    joined = project.run(dataset=DATASET, models=[{"outputs": "external"}]).leaderboard
    assert joined["roc_auc"][0] == pytest.approx(leaderboard["roc_auc"].max())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dataset": DATASET, "metrics": "ndcg@10"}, "use logloss, roc_auc or gauc"),
        ({"dataset": DATASET, "models": ["native.popular"]}, "native.popular cannot give"),
        ({"metrics": "logloss", "models": ["native.bias"]}, "columns.label"),
    ],
)
def test_metric_of_other_task_is_refused(project, keys, message):
    generate_planted_clicks(300).to_csv("clicks.csv", index=False)
    with pytest.raises(recarena.InputError, match=message):
        project.run(**keys)


@pytest.mark.libraries
def test_compare_lists_models_without_context(project):
    generate_planted_clicks(1000).to_csv("clicks.csv", index=False)
    flags = "--label click --context sky --context heat --trials 0"
    stdout = project.run_cli("compare", "clicks.csv", *flags.split()).stdout
    assert "lightgbm.gbdt[no context]" in stdout and "logloss" in stdout
    project.run_cli("fit", "results/clicks", "--to", "model")
    low, high = recarena.load_model("model").predict(1, 1, context={"heat": [0.05, 0.95]})
    assert low < high


@pytest.mark.libraries
def test_lightgbm_respects_min_data_in_leaf():
    frame = pd.DataFrame({"user": "u", "item": "i", "rating": [5.0] * 10 + [1.0] * 190})
    frame["heat"] = frame["rating"] + 0.5
    data = recarena.load(frame, context={"heat": "numeric"})
    with recarena.model("lightgbm.gbdt", min_data_in_leaf=5).fit(data) as model:
        assert model.predict("u", "i", context={"heat": 5.5}) == pytest.approx(5, abs=0.01)


@pytest.mark.libraries
def test_binary_fm_uses_fallback_for_unknown_user():
    frame = (
        generate_planted_clicks(600)
        .rename(columns={"click": "rating"})
        .assign(rating=5 - np.arange(600) % 2)
    )
    data = recarena.load(frame, context=["sky"])
    with recarena.model("xlearn.fm", task="binary").fit(data) as model:
        assert model.recommend("stranger")["score"].isna().all()


def test_folded_in_users_keep_the_biases_of_the_context(project):
    rng = np.random.default_rng(0)
    frame = generate_planted_clicks()[["user", "item", "sky"]]
    frame["rating"] = 2 + 2 * (frame["sky"] == "sun") + rng.normal(0, 0.1, len(frame))
    frame.to_csv("sky.csv", index=False)
    models = [{"model": "native.bayes_fm", "params": {"samples": 20, "factors": 2}}]
    dataset = {"path": "sky.csv", "context": ["sky"]}
    leaderboard = project.run(dataset=dataset, split="held_out_users", models=models).leaderboard
    assert leaderboard["rmse"][0] < 0.6
