"""A model gets the build of PyTorch that its `device` needs."""

import pytest

import recarena
from recarena.config.plan import load_plan

MODEL = "native.sasrec"


def load_models(*entries):
    return load_plan({"dataset": "ratings.csv", "models": list(entries)}).models


def test_each_grid_point_requests_its_own_build():
    models = load_models({"model": MODEL, "grid": {"device": ["cpu", "cuda", "cuda:1"]}})
    assert [model.spec.gpu for model in models] == [False, True, True]


@pytest.mark.parametrize(("devices", "expected"), [(["cpu", "cuda"], True), (["cpu"], False)])
def test_search_requests_a_build_for_all_of_its_devices(devices, expected):
    (model,) = load_models({"model": MODEL, "search": {"device": devices}})
    assert model.spec.gpu is expected


def test_stack_members_request_their_own_builds():
    members = [
        {"model": MODEL, "name": "default"},
        {"model": MODEL, "name": "fixed", "params": {"device": "cuda"}},
        {"model": MODEL, "name": "searched", "search": {"device": ["cpu", "cuda"]}},
    ]
    (stack,) = load_models({"model": "native.stack", "params": {"members": members}})
    assert [member.spec.gpu for member in stack.members] == [False, True, True]


@pytest.mark.parametrize(
    "entry",
    [
        {"model": "rectools.sasrec", "params": {"device": "gpu"}},
        {"model": "recbole.BPR", "grid": {"device": ["cpu", "gpu"]}},
        {"model": "torchfm.dcn", "search": {"device": ["cpu", "gpu"]}},
        {
            "model": "native.stack",
            "params": {"members": [{"model": MODEL, "params": {"device": "gpu"}}]},
        },
    ],
    ids=["params", "grid", "search", "member"],
)
def test_load_plan_rejects_unknown_device(entry):
    with pytest.raises(recarena.InputError, match=r"device should match cpu\|cuda.*not 'gpu'"):
        load_models(entry)


def test_model_constructor_rejects_unknown_device():
    with pytest.raises(recarena.InputError, match="not 'GPU'"):
        recarena.model(MODEL, device="GPU")
