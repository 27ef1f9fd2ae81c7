"""Converting a `state.json` of format 1, which stored Python names, to format 2.

Every string here is a name in a file format. None refers to current code, so none changes when a
class, a field or an attribute is renamed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

# Attribute in format 1 -> key in format 2.
FACTORS = {"fitted": "factors"}
ITEM_ITEM = {"_history": "history", "_similarity": "similarity"}
NETWORK = {"_weights": "network_weights", "_inputs": "network_inputs"}
SURPRISE_KNN = {"_scaler": "scaler", "_learnt": "statistics", "_neighbourhoods": "neighbourhoods"}
LENSKIT_KNN = {"_scaler": "scaler", "_means": "means", "_neighbourhoods": "neighbourhoods"}
XLEARN = FACTORS | {
    "_weights": "weights",
    "_design": "design",
    "_scaler": "scaler",
    "_mean": "mean",
    "_clicks": "clicks",
}
TORCHFM = NETWORK | {"_design": "design", "_low": "min_rating", "_span": "rating_range"}

# Name in format 2 -> class in format 1, and its attributes.
ADAPTERS = {
    "factors": ("factors:FactorAdapter", FACTORS),
    "item_item": ("item_item:ItemItemAdapter", ITEM_ITEM),
    "network": ("neural:NetworkAdapter", NETWORK),
    "surprise.svd": ("libraries.surprise:SVD", FACTORS),
    "surprise.svdpp": ("libraries.surprise:SVDpp", FACTORS),
    "surprise.nmf": ("libraries.surprise:NMF", FACTORS),
    "surprise.slope_one": (
        "libraries.surprise:SlopeOne",
        {
            "_scaler": "scaler",
            "_co_rated": "co_rated",
            "_deviations": "deviations",
            "_means": "means",
            "_rated": "rated",
        },
    ),
    "surprise.baseline": ("libraries.surprise:Baseline", FACTORS),
    "surprise.co_clustering": ("libraries.surprise:CoClustering", FACTORS),
    "surprise.knn_basic": ("libraries.surprise:KNNBasic", SURPRISE_KNN),
    "surprise.knn_means": ("libraries.surprise:KNNMeans", SURPRISE_KNN),
    "surprise.knn_zscore": ("libraries.surprise:KNNZScore", SURPRISE_KNN),
    "surprise.knn_baseline": ("libraries.surprise:KNNBaseline", SURPRISE_KNN),
    "implicit.als": ("libraries.implicit:ALS", FACTORS),
    "implicit.bpr": ("libraries.implicit:BPR", FACTORS),
    "implicit.lmf": ("libraries.implicit:LMF", FACTORS),
    "implicit.item_knn": ("libraries.implicit:ItemKNN", ITEM_ITEM),
    "lightfm.warp": ("libraries.lightfm:WARP", FACTORS),
    "lightfm.bpr": ("libraries.lightfm:BPR", FACTORS),
    "lightfm.warp_kos": ("libraries.lightfm:WARPkOS", FACTORS),
    "lightfm.logistic": ("libraries.lightfm:Logistic", FACTORS),
    "xlearn.fm": ("libraries.xlearn:FM", XLEARN),
    "xlearn.ffm": ("libraries.xlearn:FFM", XLEARN),
    "xlearn.linear": ("libraries.xlearn:Linear", XLEARN),
    "lenskit.biased_mf": ("libraries.lenskit:BiasedMF", FACTORS | {"_mean": "mean"}),
    "lenskit.implicit_mf": ("libraries.lenskit:ImplicitMF", FACTORS),
    "lenskit.funk_svd": ("libraries.lenskit:FunkSVD", FACTORS),
    "lenskit.flex_mf": ("libraries.lenskit:FlexMF", FACTORS),
    "lenskit.item_knn": ("libraries.lenskit:ItemKNN", LENSKIT_KNN),
    "lenskit.user_knn": ("libraries.lenskit:UserKNN", LENSKIT_KNN),
    "lenskit.ease": ("libraries.lenskit:EASE", ITEM_ITEM),
    "lenskit.slim": ("libraries.lenskit:SLIM", ITEM_ITEM),
    "cornac.mult_vae": ("libraries.cornac:MultVAE", NETWORK),
    "cornac.bivae": ("libraries.cornac:BiVAE", FACTORS),
    "cornac.neumf": ("libraries.cornac:NeuMF", NETWORK),
    "cornac.hpf": ("libraries.cornac:HPF", FACTORS),
    "rectools.sasrec": ("libraries.rectools:SASRec", NETWORK),
    "rectools.bert4rec": ("libraries.rectools:BERT4Rec", NETWORK),
    "rectools.hstu": ("libraries.rectools:HSTU", NETWORK),
    "torchfm.deepfm": ("libraries.torchfm:DeepFM", TORCHFM),
    "torchfm.nfm": ("libraries.torchfm:NFM", TORCHFM),
    "torchfm.dcn": ("libraries.torchfm:DCN", TORCHFM),
    "lightgbm.gbdt": (
        "libraries.lightgbm:GBDT",
        {
            "_trees": "trees",
            "_users": "user_inputs",
            "_items": "item_inputs",
            "_context": "context_layout",
        },
    ),
    "sklearn.lda": ("libraries.sklearn:LDA", FACTORS),
    "sklearn.nmf": ("libraries.sklearn:NMF", FACTORS),
    "native.popular": ("native.baselines:Popular", FACTORS),
    "native.random": (
        "native.baselines:Random",
        {"_seed": "seed", "_n_items": "item_count", "_user_seeds": "user_seeds"},
    ),
    "native.bias": ("native.baselines:Bias", FACTORS),
    "native.click_rate": ("native.baselines:ClickRate", FACTORS),
    "native.recent": ("native.baselines:Recent", FACTORS),
    "native.pmf": ("native.mf.pmf:PMF", FACTORS | {"_scaler": "scaler"}),
    "native.rsvd": ("native.mf.rsvd:RSVD", FACTORS),
    "native.als_wr": ("native.mf.als_wr:ALSWR", FACTORS | {"_scaler": "scaler"}),
    "native.contextual_mf": ("native.mf.contextual_mf:ContextualMF", FACTORS | {"_table": "table"}),
    "native.rbm": (
        "native.rbm.model:RBM",
        {
            "_rbm": "parameters",
            "_values": "rating_levels",
            "_n_items": "item_count",
            "_hidden": "hidden",
        },
    ),
    "native.bayes_fm": ("native.bayes_fm.model:BayesFM", FACTORS | {"_periods": "period_biases"}),
    "native.pure_svd": ("native.pure_svd:PureSVD", FACTORS),
    "native.rp3beta": ("native.rp3beta:RP3Beta", ITEM_ITEM),
    "native.ials": (
        "native.ials.model:IALS",
        FACTORS | {"_unobserved": "unobserved_weights", "_user_ridge": "user_ridge"},
    ),
    "native.ease": (
        "native.ease.model:EASE",
        {
            "_history": "history",
            "_roots": "user_scales",
            "_discounts": "discounts",
            "_weights": "weights",
        },
    ),
    "native.graph_filter": (
        "native.graph_filter:GraphFilter",
        {
            "_history": "history",
            "_by_user": "by_user",
            "_by_item": "by_item",
            "_degrees": "degrees",
            "_vectors": "vectors",
        },
    ),
    "native.sequential_rules": ("native.next_item:SequentialRules", ITEM_ITEM),
    "native.sequential_ease": ("native.next_item:SequentialEASE", ITEM_ITEM),
    "native.sar": ("native.sar:SAR", ITEM_ITEM),
    "native.factor_knn": (
        "native.factor_knn:FactorKNN",
        {
            "_history": "history",
            "_rows": "rows",
            "_projection": "projection",
            "_directions": "directions",
        },
    ),
    "native.content_knn": (
        "native.content_knn:ContentKNN",
        {
            "_positives": "history",
            "_vectors": "vectors",
            "_transposed": "transposed_vectors",
            "_embeddings": "embeddings",
        },
    ),
    "native.buy_again": (
        "native.next_basket:BuyAgain",
        {"_bestsellers": "bestsellers", "_left": "left_matrix", "_right": "right_matrix"},
    ),
    "native.tifu_knn": (
        "native.next_basket:TIFUKNN",
        {
            "_vectors": "vectors",
            "_new": "new_vectors",
            "_transposed": "transposed_vectors",
            "_offsets": "offsets",
        },
    ),
    "native.sasrec": ("native.sasrec.model:SASRec", NETWORK),
    "native.stack": (
        "native.stack.model:Stack",
        {"_trees": "trees", "_contributions": "contributions"},
    ),
    "native.blend": ("native.blend.model:Blend", {"_members": "members", "_n_items": "item_count"}),
}
ADAPTER_NAMES = {path: name for name, (path, _) in ADAPTERS.items()} | {
    # Intermediate bases, under which a user's subclass may have been saved.
    "native.mf.solvers:Factorisation": "factors",
    "native.sparse_item_item:SparseItemItem": "item_item",
}
RECBOLE_MODULE = "libraries.recbole"  # its class `X` is the network `recbole.X`

# Class in format 1 -> tag in format 2. A field's name in format 1 is its key in format 2.
RECORD_TAGS = {
    "_ranking.train_data:TrainData": "train_data",
    "data:Features": "features",
    "data:Context": "context",
    "data:Pairs": "pairs",
    "data:Sequences": "sequences",
    "base:Size": "size",
    "base:Table": "table",
    "factors:Factors": "factors",
    "pointwise:RowDesign": "row_design",
    "_numerics.scaling:RatingScaler": "rating_scaler",
    "_numerics.neighbours:Neighbourhoods": "neighbourhoods",
    "libraries.lenskit:_Cosines": "cosines",
    "libraries.xlearn_files:Weights": "fm_weights",
    "native.bayes_fm.periods:PeriodIndex": "period_index",
    "native.blend.model:_Member": "blend_member",
    "native.ease.solvers:DualWeights": "dual_weights",
    "native.rbm.kernels:RBMParams": "rbm_parameters",
    "_ranking.view:TrainData": "train_data",
}
DROPPED_FIELDS = {"train_data": ("member_lists",)}


def migrate_format_1(content: Mapping[str, Any], base_names: Sequence[str]) -> dict[str, Any]:
    """Convert a whole file. `base_names` names the built-in bases of a user's adapter class."""
    inherited_keys: dict[str, str] = {}
    for name in base_names:
        inherited_keys |= _get_state_keys(name)
    has_pickle = content["adapter"] is None
    adapter = {"adapter": "", "fields": {}} if has_pickle else content["adapter"]
    train_data, user_index, item_index = map(_migrate_value, content["rest"]["list"])
    return {
        "format": 2,
        "adapter": _migrate_adapter(adapter, inherited_keys),
        "pickle_keys": inherited_keys if has_pickle else None,
        "seed": content.get("seed", 0),
        "train_data": train_data,
        "user_index": user_index,
        "item_index": item_index,
    }


def find_format_1_adapter(path: str) -> str | None:
    """Return the format 2 name of the adapter that format 1 stored as `module:Class`."""
    module, _, class_name = path.partition(":")
    return f"recbole.{class_name}" if module == RECBOLE_MODULE else ADAPTER_NAMES.get(path)


def _get_state_keys(name: str) -> Mapping[str, str]:
    if name.startswith("recbole."):
        return NETWORK
    return ADAPTERS[name][1] if name in ADAPTERS else {}


def _migrate_adapter(
    adapter: Mapping[str, Any], inherited_keys: Mapping[str, str]
) -> dict[str, Any]:
    name = None
    state_keys = inherited_keys
    if path := adapter["adapter"]:
        name = find_format_1_adapter(path)
        if name is None:
            raise ValueError(f"{path} is not an adapter of format 1")
        state_keys = _get_state_keys(name)
    sections: dict[str, dict[str, Any]] = {"settings": {}, "state": {}, "attributes": {}}
    for attribute, value in adapter["fields"].items():
        if attribute in state_keys:
            sections["state"][state_keys[attribute]] = _migrate_value(value)
        elif name is None:
            sections["attributes"][attribute] = _migrate_value(value)
        elif not attribute.startswith("_"):  # scoring reads no other private attribute
            sections["settings"][attribute] = _migrate_value(value)
    if name and name.startswith("xlearn."):
        # Files older than its support for context hold only the factors, and need no other state.
        sections["state"] = dict.fromkeys(state_keys.values()) | sections["state"]
    return {"model": name, "version": 1, **sections}


def _migrate_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_migrate_value(element) for element in value]
    if not isinstance(value, dict):
        return value
    if "adapter" in value:
        return _migrate_adapter(value, {})
    if "record" not in value:
        return {kind: _migrate_value(content) for kind, content in value.items()}
    tag = RECORD_TAGS.get(value["record"])
    if tag is None:
        raise ValueError(f"{value['record']} is not a record of format 1")
    fields = {
        key: _migrate_value(field)
        for key, field in value["fields"].items()
        if key not in DROPPED_FIELDS.get(tag, ())
    }
    return {"record": tag, "fields": fields}
