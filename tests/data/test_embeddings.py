import numpy as np
import pandas as pd
import pytest

import recarena
from support import generate_ratings

ITEMS = [f"i{n}" for n in range(60)]
VECTORS = np.random.default_rng(0).normal(size=(60, 6)) + 2 * (np.arange(60) % 2)[:, None]
SYNONYMS = {
    "red lipstick": "crimson lip colour",
    "cordless drill": "electric screwdriver",
    "espresso machine": "coffee maker",
}


def make_item_table(**columns):
    return pd.DataFrame({"item": ITEMS, **columns})


def make_wide_table():
    return make_item_table(**{f"e{n}": column for n, column in enumerate(VECTORS.T)})


@pytest.mark.parametrize("file_name", ["wide.csv", "lists.csv", "lists.parquet"])
def test_vectors_are_read_from_columns_or_lists(tmp_path, file_name):
    frame = make_wide_table() if file_name == "wide.csv" else make_item_table(e=VECTORS.tolist())
    getattr(frame, f"to_{file_name.partition('.')[2]}")(tmp_path / file_name, index=False)
    item_table = recarena.load(
        generate_ratings(), items={"path": tmp_path / file_name, "vectors": "E*"}
    ).item_table
    np.testing.assert_allclose(item_table.vectors.loc[ITEMS], VECTORS, rtol=1e-6)
    assert item_table.kinds == {}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (make_item_table(e=[[1.0, 2.0]] * 59 + [[1.0]]), "one length"),
        (
            make_wide_table().assign(e3=[np.nan, *range(59)]),
            "'i0' has a value that is not a number",
        ),
        (make_item_table(x=1), "no column's name matches"),
    ],
)
def test_invalid_vectors_are_refused(frame, message):
    with pytest.raises(recarena.InputError, match=message):
        recarena.load(generate_ratings(), items={"path": frame, "vectors": "e*"})


def test_content_knn_sums_the_cosines_of_centred_vectors():
    rows = generate_ratings()[["user", "item"]]
    data = recarena.load(rows, items={"path": make_wide_table(), "vectors": "e*"})
    recommendations = (
        recarena.model("native.content_knn", embeddings=1).fit(data).recommend("u0", k=5)
    )
    centred = VECTORS - VECTORS.mean(axis=0)
    unit_vectors = pd.DataFrame(centred / np.linalg.norm(centred, axis=1, keepdims=True), ITEMS)
    history = rows["item"][rows["user"] == "u0"]
    expected = (unit_vectors @ unit_vectors.loc[history].sum()).drop(history).nlargest(5)
    assert recommendations["item"].tolist() == expected.index.tolist()


def test_content_models_score_cold_items_from_vectors(project):
    make_wide_table().to_csv("vectors.csv", index=False)
    dataset = {"path": "ratings.csv", "items": {"path": "vectors.csv", "vectors": "e*"}}
    models = ["native.content_knn", {"model": "native.bayes_fm", "params": {"samples": 30}}]
    keys = {"split": {"method": "cold_items", "share": 0.3}, "metrics": "auc"}
    leaderboard = project.run(dataset=dataset, models=models, **keys).leaderboard
    assert (leaderboard["auc"] > 0.65).all()


@pytest.mark.libraries
def test_language_model_matches_synonymous_titles(project, capfd):
    titles = [*SYNONYMS, *SYNONYMS.values()]
    rows = pd.DataFrame({"user": [*"aab"], "item": [0, 1, 2]})
    items = {"path": pd.DataFrame({"item": range(6), "title": titles}), "embed": True}
    data = recarena.load(rows, items=items)
    model = recarena.model("native.content_knn").fit(data)
    recommendations = model.recommend_for({n: [n] for n in range(3)}, k=1, items=range(6))
    assert recommendations["item"].astype(int).tolist() == [3, 4, 5]
    capfd.readouterr()
    model.fit(data)
    assert "Embedding" not in capfd.readouterr().err


def test_empty_model_directory_error_names_missing_file(project):
    (project.directory / "empty").mkdir()
    dataset = {"path": "ratings.csv", "items": {"path": "items.csv", "embed": "./empty"}}
    with pytest.raises(recarena.InputError, match=r"needs tokenizer\.json"):
        project.run(dataset=dataset)
