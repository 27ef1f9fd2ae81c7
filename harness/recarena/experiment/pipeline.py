"""Tuning and fitting a pipeline: its candidate models, and then any reranker over their lists.

A plain model is the pipeline with one candidate model and no reranker.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from recarena._utils.parallel import map_concurrently
from recarena.config.schema import Tune
from recarena.errors import InputError, ModelFailure
from recarena.evaluation.evaluator import Evaluator
from recarena.experiment.records import MetricGroup
from recarena.experiment.trainer import StatusReporter, Trainer
from recarena.models.config import ModelConfig
from recarena.models.member_lists import get_member_list_length, join_member_lists
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.encoded import EncodedDataset
from recarena.protocol.example_folds import derive_inner_protocol, iter_example_folds
from recarena.protocol.fold import Fold
from recarena.protocol.folds import build_validation_fold, split_for_validation
from recarena.protocol.outputs import JobRequest, Output
from recarena.tuning.search import Search
from recarena_adapters import Pairs
from recarena_adapters.interface import MemberLists, RerankerExample, TopK, hash_value


def tune_pipeline(
    trainer: Trainer,
    config: ModelConfig,
    group: MetricGroup,
    evaluator: Evaluator,
    seed: int,
    budget: Tune,
    report_status: StatusReporter = lambda _: None,
) -> dict[str, Search]:
    """Tune the candidate models, which share `budget`, and give their searches by name."""
    tunable_names = [model.name for model in config.candidate_models if model.space]
    trials_each, extra_trials = divmod(budget.trials, max(len(tunable_names), 1))
    trial_counts = {
        name: trials_each + (index < extra_trials) for index, name in enumerate(tunable_names)
    }

    def run_search(model: ModelConfig) -> Search | None:
        if not trial_counts.get(model.name):
            return None
        seconds = None if budget.seconds is None else budget.seconds / len(tunable_names)
        share = budget.model_copy(update={"trials": trial_counts[model.name], "seconds": seconds})
        return trainer.run_search(model, group, evaluator, seed, share, report_status)

    searches = zip(config.candidate_models, _map_candidate_models(run_search, config), strict=True)
    return {model.name: search for model, search in searches if search}


def evaluate_pipeline(
    trainer: Trainer,
    config: ModelConfig,
    encoded: EncodedDataset,
    protocol: ProtocolConfig,
    fold: Fold,
    request: JobRequest,
    seed: int,
) -> Output:
    """Fit every stage on `fold`, and give the last stage's output with the cost of all."""
    if not config.members:
        return trainer.fit(config, fold, request, seed)
    example_folds = _iter_inner_folds(encoded, protocol, fold)
    examples, example_outputs = build_examples(trainer, config, example_folds, seed)
    member_lists, member_outputs = _fit_members(trainer, config, fold, seed)
    fold = replace(
        fold,
        examples=examples,
        member_lists=member_lists,
        digest=hash_value([fold.digest, examples, member_lists]),
    )
    # The members reach the job's key through the fold's digest.
    reranker = replace(config, params={**config.params, "members": None})
    output = trainer.fit(reranker, fold, request, seed)
    final_outputs = [output, *member_outputs]
    example_seconds = sum(output.seconds for output in example_outputs)
    return replace(
        output,
        fit_seconds=example_seconds + sum(output.fit_seconds for output in final_outputs),
        score_seconds=sum(output.score_seconds for output in final_outputs),
        peak_mb=max(output.peak_mb for output in (*final_outputs, *example_outputs)),
    )


def build_examples(
    trainer: Trainer, config: ModelConfig, folds: Iterable[Fold], seed: int
) -> tuple[tuple[RerankerExample, ...], list[Output]]:
    """Fit the members on each of `folds`, for lists whose positives they have not seen.

    Also returns the output of every job, for its cost.
    """
    examples = []
    outputs = []
    for fold in folds:
        lists, fold_outputs = _fit_members(trainer, config, fold, seed)
        positives = fold.test.take(fold.test_positives)
        pairs = Pairs(positives.users, positives.items)
        examples.append(RerankerExample(lists, fold.train_data(), fold.histories, pairs))
        outputs += fold_outputs
    return tuple(examples), outputs


def _iter_inner_folds(
    encoded: EncodedDataset, protocol: ProtocolConfig, fold: Fold
) -> Iterator[Fold]:
    encoded = replace(encoded, scale=fold.stats.scale)
    try:
        inner_protocol = derive_inner_protocol(fold, protocol)
        # Without a refit no model may learn from the validation rows, so neither may the reranker.
        if "validation" in encoded.test_sets and not fold.validation:
            first = build_validation_fold(encoded, fold, protocol)
        else:
            first = split_for_validation(encoded, fold.unmerged_train, inner_protocol)
    except InputError as error:
        raise ModelFailure("skipped", f"no rows can be held out for its ranker: {error}") from None
    return iter_example_folds(encoded, fold.unmerged_train, inner_protocol, first)


def _fit_members(
    trainer: Trainer, config: ModelConfig, fold: Fold, seed: int
) -> tuple[MemberLists, list[Output]]:
    k = min(get_member_list_length(config.params), int(fold.stats.catalogue.sum()))
    outputs = _map_candidate_models(
        lambda member: trainer.fit(member, fold, JobRequest(k=k), seed), config
    )
    lists = []
    for output in outputs:
        assert output.items is not None and output.scores is not None
        lists.append(TopK(output.items, output.scores))
    names = [member.name for member in config.members]
    return join_member_lists(names, fold.test_users, lists), outputs


def _map_candidate_models[T](function: Callable[[ModelConfig], T], config: ModelConfig) -> list[T]:
    """Call `function` on each candidate model concurrently. A member's failure names it."""
    if not config.members:
        return [function(config)]

    def call_on_member(index: int) -> T:
        try:
            return function(config.candidate_models[index])
        except ModelFailure as error:
            reason = f"its member {config.members[index].name}: {error.reason}"
            raise ModelFailure(error.status, reason, error.log) from None

    indices: Sequence[int] = range(len(config.members))
    return map_concurrently(call_on_member, indices, len(indices))
