"""Running an experiment from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recarena._utils.plugins import get_pickle_requirement, write_class_module
from recarena.api.results import Results, Study
from recarena.config.plan import load_plans
from recarena.data.dataset import Dataset
from recarena.data.loading import load
from recarena.data.spec import DataSpec
from recarena.errors import InputError
from recarena.experiment.prepare import prepare_experiment
from recarena.experiment.run import Launcher, update_report
from recarena.metrics.base import Metric
from recarena.protocol.splitting import Splitter
from recarena.results.study import write_study
from recarena_adapters import Adapter

IN_MEMORY = "(data in memory)"


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] = ".",
    jobs: int | None = None,
    fresh: bool = False,
    scheduler: str | None = None,
    report: bool = True,
) -> Results | Study:
    """Run an experiment: split the data, then tune, fit and evaluate every model.

    Parameters
    ----------
    experiment : path, str or mapping
        An experiment file, the name of a shipped one, or a mapping with a file's keys. In a
        mapping, `dataset` may also be a `Dataset` or anything that `load` takes; `models` may hold
        `Adapter` classes, `metrics` may hold `Metric` objects, and `split` may be a `Splitter`.
    out : path
        Where `results/NAME` and `reports/NAME` are written.
    jobs : int, optional
        How many fits run at once. By default, one for each core.
    fresh : bool
        Whether to ignore the cached jobs.
    scheduler : str, optional
        The address of a Dask scheduler to run the jobs on.
    report : bool
        Whether to write the report.

    Returns
    -------
    Results or Study
        A model that fails is a row of its leaderboard, with the reason. A file with `datasets`
        gives a `Study`.

    Raises
    ------
    InputError
        If the experiment or its data is invalid.

    Examples
    --------
    >>> import pandas as pd, recarena
    >>> rows = [(user, item) for user in range(60) for item in range(40) if user % (item + 1) == 0]
    >>> data = pd.DataFrame(rows, columns=["user", "item"])
    >>> models = ["native.random", "native.popular"]
    >>> results = recarena.run({"dataset": data, "models": models}, report=False)
    >>> results.leaderboard["model"].tolist()
    ['native.popular', 'native.random']
    """
    dataset = None
    if isinstance(experiment, Mapping):
        experiment = _with_references(experiment)
        source = experiment.get("dataset")
        if not isinstance(source, str | os.PathLike | Mapping | DataSpec | None):
            dataset = source if isinstance(source, Dataset) else load(source)
            experiment = {**experiment, "dataset": IN_MEMORY}
    plans = load_plans(experiment)
    if dataset and plans[0].study:
        raise InputError("a study's data sets are names or paths, not data in memory")
    with Launcher(Path(out), jobs, fresh, scheduler) as launcher:
        results = [launcher.run(prepare_experiment(plan, dataset)) for plan in plans]
    study = write_study(results) if plans[0].study else None
    if report:
        for finished in filter(None, [*results, study]):
            update_report(finished)
    return Study.from_stored(study) if study else Results.from_stored(results[0], dataset)


def _with_references(experiment: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each class or plug-in object with a reference, as written in an experiment file."""

    def serialize(value: Any) -> Any:
        if isinstance(value, type) and issubclass(value, Adapter):
            value = {"model": value}
        if isinstance(value, Mapping) and isinstance(adapter := value.get("model"), type):
            lines = value.get("requires", ())
            requires = [*([lines] if isinstance(lines, str) else lines), get_pickle_requirement()]
            return {**value, "model": write_class_module(adapter), "requires": requires}
        if isinstance(value, Metric):
            return write_class_module(type(value)) + (f"@{value.k}" if value.k else "")
        if isinstance(value, Splitter):
            return {"method": write_class_module(type(value)), **value.model_dump(mode="json")}
        if isinstance(value, list | tuple):
            return [*map(serialize, value)]
        return write_class_module(value) if isinstance(value, type) else value

    keys = experiment.keys() & {"split", "metrics", "rank_by", "models"}
    return {**experiment, **{key: serialize(experiment[key]) for key in keys}}
