"""Reading how a language model turns texts into vectors, from sentence-transformers' files.

A setting that would change the vectors is either passed on to `embed.py` or refused.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recarena.errors import InputError

ONNX_PATHS = ("onnx/model.onnx", "model.onnx")
FILE_PATTERNS = (
    *(network + suffix for network in ONNX_PATHS for suffix in ("", "_data", ".data")),
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_*_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "*_*/config.json",  # a module's, such as 1_Pooling
    "*_Dense/model.safetensors",
)
DEFAULT_MAX_TOKENS = 256  # for a model that sentence-transformers did not save
DEFAULT_MODULES = (
    {"type": "sentence_transformers.models.Transformer", "path": ""},
    {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
)
# Before version 5.4, each mode had a flag. Their vectors are concatenated in this order.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
# For each of these keys, the one value that `embed.py` implements.
TRANSFORMER_VALUES = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
LAYER_VALUES = {
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}
ACTIVATIONS = {
    "torch.nn.modules.activation.Tanh": "Tanh",
    "torch.nn.modules.linear.Identity": "Identity",
}


@dataclass(frozen=True)
class EmbeddingConfig:
    """The steps of `embed.py`, in order. Paths are relative to the model's directory."""

    prompt: str
    lowercase: bool
    max_tokens: int
    network: str
    include_prompt: bool
    pooling: list[str]
    layers: list[dict[str, str]]
    max_dimensions: int | None


def read_config(directory: Path) -> EmbeddingConfig:
    """Read a model's directory. Raises InputError if `embed.py` cannot give the model's vectors."""
    network = next((name for name in ONNX_PATHS if (directory / name).exists()), None)
    if not (network and (directory / "tokenizer.json").exists()):
        raise InputError(
            "it needs tokenizer.json, and an ONNX export as " + " or ".join(ONNX_PATHS)
        )
    saved_modules = _read_json(directory / "modules.json")
    modules = saved_modules or DEFAULT_MODULES
    types = [_get_module_type(module) for module in modules]
    if types[:2] != ["Transformer", "Pooling"] or set(types[2:]) - {"Dense", "Normalize"}:
        raise InputError(
            f"modules.json lists {', '.join(types)}; only Transformer, then Pooling, and then "
            "Dense and Normalize modules are supported"
        )
    pooling_path = directory / modules[1]["path"] / "config.json"
    if saved_modules and not pooling_path.exists():
        raise InputError(f"it lacks {pooling_path.relative_to(directory)}")
    pooling = _read_json(pooling_path)
    transformer = _read_transformer_config(directory)
    model = _read_json(directory / "config_sentence_transformers.json")
    prompt_name = model.get("default_prompt_name")
    max_tokens = transformer.get("max_seq_length") or _read_token_limit(directory)
    if not saved_modules:
        max_tokens = min(max_tokens, DEFAULT_MAX_TOKENS)
    return EmbeddingConfig(
        prompt=model["prompts"][prompt_name] if prompt_name else "",
        lowercase=transformer.get("do_lower_case", False),
        max_tokens=max_tokens,
        network=network,
        include_prompt=pooling.get("include_prompt", True),
        pooling=_list_pooling_modes(pooling) or [_choose_default_pooling(directory)],
        layers=[_read_layer(directory, module) for module in modules[2:]],
        max_dimensions=model.get("truncate_dim"),
    )


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path.name} is not valid JSON: {error}") from None


def _get_module_type(module: Mapping[str, str]) -> str:
    """Shorten the name of a class of sentence-transformers, whose modules move between versions."""
    name = module["type"]
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _read_transformer_config(directory: Path) -> dict[str, Any]:
    path = next(directory.glob("sentence_*_config.json"), directory / "sentence_bert_config.json")
    config = _read_json(path)
    unrestricted_keys = ("max_seq_length", "do_lower_case", "unpad_inputs")
    _reject_unsupported_settings(path.name, config, unrestricted_keys, TRANSFORMER_VALUES)
    if _read_json(directory / "tokenizer_config.json").get("truncation_side") == "left":
        raise _make_setting_error("tokenizer_config.json", "truncation_side", "left")
    return config


def _read_token_limit(directory: Path) -> int:
    limits = [
        _read_json(directory / "tokenizer_config.json").get("model_max_length", 0),
        _read_json(directory / "config.json").get("max_position_embeddings", 0),
    ]
    # -1 and 1e30 both stand for no limit.
    return min((int(limit) for limit in limits if 0 < limit < 2**31), default=DEFAULT_MAX_TOKENS)


def _list_pooling_modes(config: Mapping[str, Any]) -> list[str]:
    flagged_modes = [mode for mode, flag in POOLING_FLAGS.items() if config.get(flag)]
    modes = config.get("pooling_mode", flagged_modes)
    modes = [modes] if isinstance(modes, str) else modes
    if unknown_modes := set(modes) - POOLING_FLAGS.keys():
        raise InputError(f"its pooling_mode {min(unknown_modes)!r} is not supported")
    return modes


def _choose_default_pooling(directory: Path) -> str:
    config = _read_json(directory / "config.json")
    architecture, *_ = config.get("architectures") or [""]
    is_causal = architecture.endswith("ForCausalLM") and config.get("is_causal", True)
    return "lasttoken" if is_causal else "mean"


def _read_layer(directory: Path, module: Mapping[str, str]) -> dict[str, str]:
    """Validate a Normalize or Dense module, and return its type, weights file and activation."""
    config_name = f"{module['path']}/config.json"
    config = _read_json(directory / config_name)
    unrestricted_keys = ("in_features", "out_features", "bias", "activation_function")
    _reject_unsupported_settings(config_name, config, unrestricted_keys, LAYER_VALUES)
    if _get_module_type(module) == "Normalize":
        return {"type": "Normalize"}
    weights_name = f"{module['path']}/model.safetensors"
    for name in (config_name, weights_name):
        if not (directory / name).exists():
            raise InputError(f"it lacks {name}")
    if (activation := config.get("activation_function")) not in ACTIVATIONS:
        raise _make_setting_error(config_name, "activation_function", activation)
    return {"type": "Dense", "weights": weights_name, "activation": ACTIVATIONS[activation]}


def _reject_unsupported_settings(
    file_name: str,
    config: Mapping[str, Any],
    unrestricted_keys: Collection[str],
    supported_values: Mapping[str, Any],
) -> None:
    """Raise InputError if a key outside `unrestricted_keys` is set to an unsupported value."""
    for key, value in config.items():
        if value and key not in unrestricted_keys and value != supported_values.get(key):
            raise _make_setting_error(file_name, key, value)


def _make_setting_error(file_name: str, key: str, value: Any) -> InputError:
    return InputError(f"{file_name} sets {key} to {value!r}, which is not supported")
