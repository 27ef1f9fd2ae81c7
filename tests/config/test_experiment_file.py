import pytest

from recarena.config.plan import EXPERIMENT_DIRECTORY, load_plan
from recarena.errors import InputError
from recarena_adapters import Choice, Range

VALID_YAML = "dataset: ratings.csv\nmodels: [native.bias]\n"


def get_error_message(project, text):
    with pytest.raises(InputError) as exception_info:
        load_plan(project.write_file("e.yaml", text))
    return str(exception_info.value)


def test_validation_reports_every_error_with_line_and_suggestion(project):
    lines = get_error_message(
        project,
        """
        dataset: {path: ratings.csv, colums: {user: a}}
        metrcs: [rmse]
        rank_by: ndgc@10
        split: {method: kfold, fold: 3}
        models:
          - surprise.sdv
          - model: implicit.als
            params:
              regularization: 1
              factor: 8
        """,
    ).splitlines()
    expected = {
        1: "columns",
        2: "metrics",
        3: "ndcg@10",
        4: "folds",
        6: "surprise.svd",
        10: "factors",
    }
    assert len(lines) == len(expected)
    for line, (line_number, suggestion) in zip(lines, expected.items(), strict=True):
        assert f"e.yaml, line {line_number}: " in line
        assert f"did you mean {suggestion!r}?" in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VALID_YAML + "split: k-fold",
            "line 3: unknown split method 'k-fold'; did you mean 'kfold'",
        ),
        (VALID_YAML + "split: {folds: 3}", "line 3: split needs a `method`"),
        (VALID_YAML + "split: {method: holdout, share: 20}", "line 3: share should be less than 1"),
        (VALID_YAML + "split: {method: given, train: a, test: b}", "line 1: .*takes no path"),
        (VALID_YAML + "metrics: [ndcg]", "line 3: 'ndcg' needs a cut-off"),
        (VALID_YAML + "metrics: [rmse@10]", "takes no cut-off"),
        (VALID_YAML + "relevant: high", "line 3: relevant: should be a rating, auto or all"),
        (VALID_YAML + "seed: 1\nseed: 2", "line 4: .*duplicate key"),
        (VALID_YAML + "limits:\n\tseconds: 1", "line 4: .*indent with spaces"),
        (VALID_YAML + "name: !!python/object/apply:os.getcwd []", "line 3: not valid YAML"),
        (VALID_YAML + "tune: {trails: 3}", "did you mean 'trials'"),
        ("dataset: {path: a, items: {path: b, titel: c}}\nmodels: [native.bias]", "mean 'title'"),
        ("dataset: ratings.csv", "`models` is missing"),
        ("models: [native.bias]", "`dataset` needs"),
        ("user,item\n1,2", "recarena compare"),
        ("", "should hold keys"),
        ("dataset: a\nmodels: [native.bias, native.bias]", "two models are named"),
        ("dataset: a\nmodels:\n- native.bias: {user_damping: 1}", "line 3: .*params"),
        ("dataset: a\nmodels: [implicit.als]\nmetrics: [rmse]", "line 3: implicit.als cannot give"),
        ("dataset: a\nmodels: [{model: implicit.als, params: {factors: 0}}]", "at least 1"),
        ("dataset: a\nmodels: [{model: implicit.als, params: {factors: 2.5}}]", "integer"),
        ("dataset: a\nmodels: [{model: implicit.als, params: {alpha: .inf}}]", "finite"),
        (
            "dataset: a\ntune: false\nmodels: [{model: implicit.als, search: {alpha: [1]}}]",
            "no use",
        ),
        ("dataset: a\nmodels: [native.bias]\ntune: 20", "false, or a mapping"),
        ("dataset: a\nmodels: [{model: surprise.knn_basic, params: {min_k: 50}}]", "exceed k"),
        ("dataset: a\nmodels: [{model: implicit.als, requires: [--index-url=x]}]", "not a require"),
        ("dataset: a\nmodels: [./absent.py:Mine]", "line 2: there is no file"),
        (VALID_YAML + "name: " + "[" * 30 + "]" * 30, "nested more than 20"),
        (VALID_YAML + "name: &a [*a]", "inside its own anchor"),
        (VALID_YAML + "#" * 100_000, "over 100,000 bytes"),
    ],
    ids=lambda value: value[-30:],
)
def test_invalid_file_raises_specific_error(project, text, message):
    with pytest.raises(InputError, match=message):
        load_plan(project.write_file("e.yaml", text))


def test_alias_expansion_is_limited(project):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "more than 50,000 values" in get_error_message(
        project, "\n".join(["a0: &a0 [x]", *levels])
    )


def test_grid_size_is_limited(project):
    values = list(range(1, 1000))
    grid = f"{{factors: {values}, iterations: {values}, alpha: {values}}}"
    assert "more than 500" in get_error_message(
        project, f"dataset: a\nmodels: [{{model: implicit.als, grid: {grid}}}]"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_parsing_is_independent_of_text_format(project, encoding, line_end):
    text = f"\n# Résumé\nname: Café\n\n{VALID_YAML}metrics: RMSE, NDCG@10\n"
    expected = load_plan(project.write_file("e.yaml", text)).experiment
    text = text.replace("name: ", "filter:\nname:\N{NO-BREAK SPACE}")
    (project.directory / "e.yaml").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert load_plan("e.yaml").experiment == expected
    assert (expected.name, expected.metrics) == ("Café", ("RMSE", "NDCG@10"))


def test_search_space_omits_fixed_parameters(project):
    entry = {
        "model": "implicit.als",
        "name": "als",
        "params": {"alpha": 3},
        "grid": {"factors": [8, 16]},
        "search": {"regularization": {"low": 1, "high": 9}, "iterations": [5, 10]},
    }
    first, second = load_plan(project.write_experiment(models=[entry], tune={})).models
    assert (first.name, second.name) == ("als[factors=8]", "als[factors=16]")
    assert second.params == {"alpha": 3, "factors": 16}
    assert second.space == {"regularization": Range(1, 9), "iterations": Choice(5, 10)}


def test_paths_are_relative_to_experiment_file(project, monkeypatch, tmp_path):
    experiment_file = project.write_experiment()
    monkeypatch.chdir(tmp_path)
    plan = load_plan(experiment_file)
    assert plan.experiment.dataset.path == str(project.directory / "ratings.csv")


def test_rank_by_defaults_to_first_metric_that_all_models_support(project):
    experiment_file = project.write_experiment(
        models=["native.bias", "native.popular"], metrics=["rmse", "hit@5"]
    )
    assert load_plan(experiment_file).choose_metrics()[1] == "hit@5"


@pytest.mark.parametrize("name", sorted(file.stem for file in EXPERIMENT_DIRECTORY.glob("*.yaml")))
def test_shipped_experiment_is_valid(name):
    assert load_plan(name).experiment.name == name
