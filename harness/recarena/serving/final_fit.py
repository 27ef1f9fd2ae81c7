"""The one fit on all the data, behind `Model.fit`, `recarena fit` and `recarena recommend`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from recarena._utils import plugins
from recarena.data.dataset import Dataset
from recarena.errors import InputError
from recarena.execution.environments import resolve_environment
from recarena.execution.executor import Executor
from recarena.execution.machine import get_available_memory_mb
from recarena.execution.session import LocalSession, ModelSession, WorkerSession
from recarena.experiment.model_defaults import resolve_model_defaults
from recarena.experiment.pipeline import build_examples
from recarena.experiment.trainer import Trainer
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.models.memory_check import check_memory
from recarena.protocol.example_folds import iter_example_folds
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.fitted import AdapterCode, FittedModel, ModelMetadata
from recarena.serving.id_mapping import IdMapping
from recarena.serving.training_set import TrainingSet
from recarena_adapters.interface import FitInput, FitRequest, RerankerExample


def fit_pipeline(config: ModelConfig, protocol: FitProtocol, dataset: Dataset) -> FittedModel:
    """Fit `config` on all of `dataset`. Parameters that it lacks take an experiment's defaults."""
    data = TrainingSet.from_dataset(dataset, protocol, needs_split=config.adapter.is_reranker)
    config = resolve_model_defaults(config, data.encoded, lambda: data.validation_fold)
    has_ratings = bool(dataset.rows.rated.any())
    config = config.with_params(config.complete_params({}, for_ratings=has_ratings))
    if config.predicts_ratings and not has_ratings:
        raise InputError(f"{config.name} learns from ratings, and {dataset.name} has none")
    examples = _build_reranker_examples(config, data) if config.members else ()
    with ExitStack() as cleanup:
        members = {}
        for member in config.members:
            members[member.name] = _fit_stage(member, data)
            cleanup.callback(members[member.name].close)
        model = replace(_fit_stage(config, data, examples), members=members)
        cleanup.pop_all()
    return model


def _build_reranker_examples(config: ModelConfig, data: TrainingSet) -> Sequence[RerankerExample]:
    folds = iter_example_folds(
        data.inner_encoded, lambda: data.filtered_rows, data.inner_protocol, data.validation_fold
    )
    with Executor(data.protocol.limits) as executor:
        examples, _ = build_examples(Trainer(executor), config, folds, data.protocol.seed)
    return examples


def _fit_stage(
    config: ModelConfig, data: TrainingSet, examples: Sequence[RerankerExample] = ()
) -> FittedModel:
    """Fit one model in a session of its own, which the result keeps."""
    adapter = config.adapter
    limits = data.protocol.limits
    train_data = data.train_data.append_unknown_ids()
    memory_mb = limits.memory_mb or get_available_memory_mb()
    check_memory(adapter, config.params, train_data.compute_sizes(), lambda: train_data, memory_mb)
    metadata = ModelMetadata(
        name=adapter.label, params=dict(config.params), predicts_ratings=config.predicts_ratings
    )
    session: ModelSession
    if adapter.local_class:
        session = LocalSession(adapter.local_class)
    else:
        environment = resolve_environment(config.spec, config.versions)
        versions = {"python": environment.version, "packages": dict(environment.packages)}
        metadata = metadata.model_copy(update=versions)
        session = WorkerSession.start(adapter.ref, environment, limits.threads)
        session.worker.set_limits(limits.seconds, limits.memory_mb)
    try:
        request = FitRequest(config.params, data.protocol.seed, limits.threads)
        session.fit(request, FitInput(train_data, examples))
    except BaseException:
        session.close()
        raise
    if isinstance(session, WorkerSession):  # the limits apply to the fit, not to later queries
        session.worker.set_limits(None, None)
    encoded = data.encoded
    return FittedModel(
        session=session,
        metadata=metadata,
        protocol=data.protocol,
        users=IdMapping(encoded.users.values, encoded.users.text),
        items=IdMapping(encoded.items.values, encoded.items.text),
        train_data=train_data,
        context=encoded.context,
        locate_code=partial(_locate_code, config),
    )


def _locate_code(config: ModelConfig) -> AdapterCode:
    """Find the adapter's file. A class from the caller's process is first written to one."""
    adapter = config.adapter
    if adapter.local_class is None:
        return AdapterCode(adapter.ref, [*config.spec.requirements])
    ref = plugins.locate_class(
        plugins.write_class_module(adapter.local_class), registry.ENTRY_POINTS
    )
    assert ref
    return AdapterCode(ref, [*adapter.requires, plugins.get_pickle_requirement()])
