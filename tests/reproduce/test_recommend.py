import resource
from pathlib import Path

import pandas as pd
import pytest

DATA = {"path": "ratings.csv", "items": "items.csv"}
SVD = {"model": "native.pure_svd", "params": {"factors": 2}, "search": {"weight": ["log"]}}


@pytest.mark.slow
def test_recommend_covers_users_dropped_by_filter(project):
    keys = {"dataset": DATA, "filter": {"min_user": 15}, "tune": {"trials": 2}}
    project.run(models=["native.random", SVD], **keys)
    Path("recommendations.csv").write_text("existing")
    assert "Tuning native.pure_svd" in project.run_cli("recommend", "results/trial", "-k", 3).stderr
    assert Path("recommendations.csv").read_text() == "existing"
    lists = pd.read_csv("recommendations-2.csv")
    assert list(lists) == ["user", "item", "rank", "score", "title"]
    assert len(lists) == 3 * project.ratings["user"].nunique()
    assert lists.merge(project.ratings).empty
    assert (lists["title"] == "Part " + lists["item"].str[1:]).all()
    scored = lists.dropna(subset="score")
    assert len(scored) == len(lists)
    parity = [scored[column].str[1:].astype(int) % 2 for column in ("user", "item")]
    assert (parity[0] == parity[1]).mean() > 0.9


@pytest.mark.slow
def test_recommend_restricts_to_given_ids(project):
    project.run(dataset=DATA)
    project.write_file("customers.csv", "Customer\nu3\nnew_user\nnew_user2\n")
    project.write_file("stock.txt", "i50\ni51\ni52\ni53\n")
    flags = ["--users", "customers.csv", "--items", "stock.txt", "--to", "some.parquet"]
    process = project.run_cli("recommend", "results/trial", "--model", "native.bias", *flags)
    assert "2 users" in process.stderr
    lists = pd.read_parquet("some.parquet")
    assert lists["user"].unique().tolist() == ["u3", "new_user", "new_user2"]
    assert set(lists["item"]) == {"i50", "i51", "i52", "i53"}
    assert (
        "did you mean"
        in project.run_cli("recommend", "results/trial", "--model", "bias", status=2).stderr
    )


def test_recommend_detects_german_headers(project):
    names = {"user": "Kundennr.", "item": "Artikelnr.", "title": "Bezeichnung"}
    for file in ("ratings.csv", "items.csv"):
        pd.read_csv(file).rename(columns=names).to_csv(file, index=False, sep=";")
    project.run(dataset=DATA)
    project.write_file("customers.csv", "Kundennr.\nu3\n")
    project.run_cli("recommend", "results/trial", "--users", "customers.csv", "-k", 1)
    (row,) = pd.read_csv("recommendations.csv").itertuples()
    assert (row.user, row.title) == ("u3", f"Part {row.item[1:]}")


@pytest.mark.parametrize(
    "to", ["ratings.csv", "./items.csv", "link.csv", "results/trial/metrics.csv"]
)
@pytest.mark.slow
def test_recommend_refuses_to_overwrite_input(project, to):
    project.run(dataset=DATA)
    Path("link.csv").symlink_to("ratings.csv")
    original = Path(to).read_bytes()
    assert "an input" in project.run_cli("recommend", "results/trial", "--to", to, status=2).stderr
    assert Path(to).read_bytes() == original


@pytest.mark.slow
def test_failed_write_preserves_existing_lists(project):
    project.run()
    project.write_file("lists.csv", "the last good lists")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (35_000, 35_000))

    command = ["recommend", "results/trial", "-k", 50, "--to", "lists.csv"]
    assert (
        "File too large" in project.run_cli(*command, status=1, preexec_fn=limit_file_size).stderr
    )
    assert Path("lists.csv").read_text() == "the last good lists"


@pytest.mark.slow
def test_formula_like_ids_get_exact_parquet_copy(project):
    frame = project.ratings.assign(item="-" + project.ratings["item"])
    frame.to_csv("ratings.csv", index=False)
    project.run()
    stdout = project.run_cli("recommend", "results/trial", "--to", "lists.csv").stdout
    assert pd.read_csv("lists.csv")["item"].str.startswith("'-").all()
    assert "lists.exact.parquet" in stdout
    assert pd.read_parquet("lists.exact.parquet")["item"].isin(frame["item"]).all()
    assert "exact.parquet" in project.run_cli("export", "results/trial", "--to", "folds").stderr
    assert len(pd.read_parquet("folds/fold-0/test.exact.parquet").merge(frame, on=["user", "item"]))
