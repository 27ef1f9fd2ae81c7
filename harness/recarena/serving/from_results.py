"""A leaderboard's row as the configuration of a final fit."""

from dataclasses import replace
from pathlib import Path

from recarena._utils.console import notices
from recarena.config.plan import Plan
from recarena.errors import InputError, format_unknown_name
from recarena.execution.executor import Executor
from recarena.experiment.pipeline import tune_pipeline
from recarena.experiment.records import FitKey, FitSettings
from recarena.experiment.runner import ExperimentRunner
from recarena.models.config import ModelConfig
from recarena.protocol.data_profile import DataProfile, extract_semantic_options
from recarena.protocol.folds import choose_validation_splitter
from recarena.protocol.splitters import describe_splitter
from recarena.reproduce.load_run import Consent, LoadedRun, load_plan_of_results
from recarena.reproduce.recorded import read_recorded_fits, with_recorded_versions
from recarena.results.manifest import Manifest
from recarena.results.store import StoredResults
from recarena.serving import saved
from recarena.serving.final_fit import fit_pipeline
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.fitted import FittedModel
from recarena.serving.new_data import describe_side_tables


def load_row_configuration(
    results: StoredResults, name: str | None, fold: int, consent: Consent
) -> tuple[ModelConfig, FitProtocol]:
    """Give the configuration of a row's fit on `fold`. The results' data is not read."""
    manifest = results.manifest
    if not -len(manifest.folds) <= fold < len(manifest.folds):
        raise InputError(f"`fold` is {fold}, but the results have {len(manifest.folds)} folds")
    fold %= len(manifest.folds)
    plan = load_plan_of_results(results, None, consent)
    config = with_recorded_versions(results, choose_model(results, plan, name))
    key = FitKey(manifest.rank_by, fold, plan.experiment.seed)
    settings = read_recorded_fits(results, config)[key]
    protocol = _build_protocol(manifest, plan, fold, settings)
    return config.with_params(settings.params), protocol


def choose_model(results: StoredResults, plan: Plan, name: str | None) -> ModelConfig:
    """Find the ranked model of this `name`, or by default the winner."""
    configs = {model.name: model for model in plan.models if isinstance(model, ModelConfig)}
    ranked_names = [name for name in results.ranked_models if name in configs]
    if not ranked_names:
        raise InputError(f"{results.folder} ranks no model that can be refitted")
    if name is None and results.has_no_hit:
        raise InputError("no model has a hit, so there is no winner; name one with --model")
    if name is not None and name not in ranked_names:
        raise InputError(format_unknown_name("ranked model", name, ranked_names))
    return configs[name or ranked_names[0]]


def fit_and_save(run: LoadedRun, name: str | None, directory: Path) -> str:
    """Retune, fit and save the winner, or the named model, and return its name."""
    config = choose_model(run.results, run.prepared.plan, name)
    saved.check_directory(directory)
    saved.save(retune_and_fit(run, config), directory)
    return config.name


def retune_and_fit(run: LoadedRun, config: ModelConfig) -> FittedModel:
    """Tune `config` again with all the data as training rows, and fit it on them."""
    prepared = run.prepared
    experiment = prepared.experiment
    with Executor(experiment.limits, jobs=1) as executor:
        runner = ExperimentRunner(prepared, executor, run.recorded)
        # A model that was tuned for both lists and ratings is served for lists.
        group = min(runner.group_metrics(config), key=lambda group: group.predicts_ratings)
        settings = run.recorded[config.name][FitKey(group.objective.name, 0, experiment.seed)]
        params = dict(settings.params)
        shown_params = {name: value for name, value in config.params.items() if name != "members"}
        if experiment.tune and runner.is_tuned(config):
            notices.print(f"Tuning {config.name} on all the data.")
            # The parameters that are not searched keep their recorded values.
            params |= {name: config.adapter.defaults[name] for name in config.space}
            config = replace(config, params=params)
            evaluator = prepared.build_validation(0, 0, all_rows=True)
            searches = tune_pipeline(
                runner.trainer, config, group, evaluator, experiment.seed, experiment.tune
            )
            best_params = {name: search.params for name, search in searches.items()}
            params = config.complete_params(best_params, for_ratings=group.predicts_ratings)
            shown_params |= best_params.get(config.name, {})
    notices.print(f"Fitting {config.name}" + (f" with {shown_params}." if shown_params else "."))
    protocol = _build_protocol(run.results.manifest, prepared.plan, 0, settings)
    if config.members:  # a user's own splitter is not recorded, but it is loaded here
        splitter = choose_validation_splitter(prepared.folds[0], prepared.plan.protocol)
        split = describe_splitter(splitter, str(experiment.split["method"]))
        protocol = protocol.model_copy(update={"validation_split": split})
    return fit_pipeline(config.with_params(params), protocol, run.dataset)


def _build_protocol(
    manifest: Manifest, plan: Plan, fold: int, settings: FitSettings
) -> FitProtocol:
    experiment = plan.experiment
    record = manifest.folds[fold]
    return FitProtocol(
        seed=settings.seed,
        id_seed=experiment.seed,
        relevant=record.relevant,
        train_on=experiment.train_on,
        repeat_items=experiment.repeat_items is True,
        excludes_viewed=record.excludes_viewed,
        merges_repeats=not plan.splitter.before_merging,
        filter=experiment.filter,
        validation_split=record.validation_split,
        limits=experiment.limits,
        data=manifest.data.profile
        or DataProfile(options=extract_semantic_options(experiment.dataset)),
        side_tables=describe_side_tables(experiment.dataset),
    )
