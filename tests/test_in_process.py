"""The tests' in-process backend gives the same outputs as real processes."""

import pytest

import in_process
import recarena
from builtin_models import FAST_PARAMS
from support import format_score_tables


@pytest.fixture
def call_both_ways(monkeypatch):
    """Call a function with the in-process backend and then with processes. Return both values."""

    def call(function):
        in_process_value = function()
        monkeypatch.setattr(in_process, "is_enabled", False)
        return in_process_value, function()

    return call


def test_tuned_run_matches_worker_processes(project, call_both_ways):
    keys = {"models": ["native.als_wr", "native.rp3beta"], "metrics": ["ndcg@10", "coverage@10"]}
    actual, expected = call_both_ways(lambda: project.run(tune={"trials": 2}, fresh=True, **keys))
    assert len(expected.curves), "no fit paused at a checkpoint"
    assert format_score_tables(actual) == format_score_tables(expected)


@pytest.mark.slow
def test_stack_matches_worker_processes(project, call_both_ways):
    models = [{"model": "native.stack", "params": FAST_PARAMS["native.stack"]}]
    actual, expected = call_both_ways(lambda: project.run(models=models, fresh=True))
    assert expected.leaderboard["status"].tolist() == ["ok"]
    assert format_score_tables(actual) == format_score_tables(expected)


@pytest.mark.slow
def test_failure_matches_worker_process(project, call_both_ways):
    def get_failure():
        with pytest.raises(recarena.ModelFailure) as raised:
            recarena.model("native.rsvd", learning_rate=1e6).fit(project.ratings)
        return raised.value.status, raised.value.reason

    actual, expected = call_both_ways(get_failure)
    assert actual == expected


@pytest.mark.parametrize(("command", "status"), [("datasets", 0), ("run missing.yaml", 2)])
@pytest.mark.slow
def test_command_output_matches_subprocess(project, call_both_ways, command, status):
    actual, expected = call_both_ways(lambda: project.run_cli(*command.split(), status=status))
    assert (actual.stdout, actual.stderr) == (expected.stdout, expected.stderr)
