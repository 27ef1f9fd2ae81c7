"""The built-in models as test cases."""

from pkgutil import resolve_name

import pytest

from recarena_adapters.registry import BUILT_IN

ADAPTERS = {name: resolve_name(f"recarena_adapters.{path}") for name, path in BUILT_IN.items()}

_NETWORK = {"embed_dim": 8, "hidden": 16, "batch_size": 256, "learning_rate": 0.01, "epochs": 4}
_TRANSFORMER = {"n_factors": 16, "n_blocks": 1, "session_max_len": 12, "lr": 0.01, "epochs": 6}
# Small networks and high learning rates, where the defaults would take minutes.
FAST_PARAMS = {
    "cornac.mult_vae": {"k": 16, "hidden": 64, "learning_rate": 0.005, "n_epochs": 10},
    "cornac.bivae": {"k": 8, "hidden": 32, "learning_rate": 0.01, "n_epochs": 15},
    "cornac.neumf": {"num_neg": 1, "lr": 0.01, "num_epochs": 2},
    "cornac.hpf": {"max_iter": 30},
    "rectools.sasrec": _TRANSFORMER,
    "rectools.bert4rec": _TRANSFORMER | {"mask_prob": 0.3, "epochs": 12},
    "rectools.hstu": _TRANSFORMER,
    "recbole.LightGCN": {"embedding_size": 16, "learning_rate": 0.02, "epochs": 4},
    "recbole.NeuMF": {"mf_embedding_size": 16, "learning_rate": 0.01, "epochs": 3},
    "recbole.MultiVAE": {"train_batch_size": 128, "epochs": 4},
    "recbole.GRU4Rec": {"embedding_size": 16, "hidden_size": 16, "MAX_ITEM_LIST_LENGTH": 5}
    | {"learning_rate": 0.02, "train_batch_size": 512, "epochs": 3},
    "native.sasrec": {"factors": 16, "blocks": 1, "learning_rate": 0.01, "epochs": 12},
    "implicit.lmf": {"factors": 8, "regularization": 5},
    **dict.fromkeys(["torchfm.deepfm", "torchfm.nfm", "torchfm.dcn"], _NETWORK),
    "lightgbm.gbdt": {"num_iterations": 30},
    "native.stack": {"trees": 20, "members": ["native.rp3beta", "native.pure_svd"]},
    "lightfm.logistic": {"epochs": 15},
    "sklearn.lda": {"max_iter": 4},
}


def build_model_case(name, *arguments):
    """Build a test case, marked `libraries` if the model has requirements."""
    marks = [pytest.mark.libraries] if ADAPTERS[name].requires else []
    return pytest.param(name, *arguments, marks=marks)
