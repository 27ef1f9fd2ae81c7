"""Embed texts with an ONNX language model: `python embed.py DIRECTORY JOB.json VECTORS.npy`.

JOB.json has `texts`, and the `config` that the harness has read from the model's DIRECTORY. This
script runs in an environment of its own, and imports nothing of this package.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

BATCH_SIZE = 32


def main(model_directory: str, job_path: str, vectors_path: str) -> None:
    from onnxruntime import InferenceSession

    directory = Path(model_directory)
    job = json.loads(Path(job_path).read_bytes())
    config = job["config"]
    prompt = config["prompt"]
    texts = [prompt + text for text in job["texts"]]
    if config["lowercase"]:
        prompt = prompt.lower()
        texts = [text.lower() for text in texts]
    tokenizer = load_tokenizer(directory, config["max_tokens"])
    first_pooled = 0 if config["include_prompt"] else count_prompt_tokens(tokenizer, prompt)
    session = InferenceSession(directory / config["network"], providers=["CPUExecutionProvider"])
    # Texts of similar length share a batch, so that little time goes on padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    batches = []
    for start in range(0, len(texts), BATCH_SIZE):
        encodings = tokenizer.encode_batch([texts[n] for n in order[start : start + BATCH_SIZE]])
        token_ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        outputs = run_network(session, token_ids, mask)
        if outputs.ndim == 3:
            mask[:, :first_pooled] = 0
            outputs = np.hstack([pool_tokens(outputs, mask, mode) for mode in config["pooling"]])
        elif first_pooled or any(layer["type"] == "Dense" for layer in config["layers"]):
            sys.exit("its ONNX export must output the token states, not pooled vectors")
        batches.append(outputs)
    vectors = np.vstack(batches)[np.argsort(order)]
    for layer in config["layers"]:
        vectors = apply_layer(vectors, layer, directory)
    with Path(vectors_path).open("wb") as file:
        np.save(file, normalize_rows(vectors[:, : config["max_dimensions"]]).astype(np.float32))


def load_tokenizer(directory: Path, max_tokens: int) -> Any:
    from tokenizers import Padding, Tokenizer, Truncation

    settings = Tokenizer.from_file(str(directory / "tokenizer.json"))
    settings.padding = Padding(pad_id=settings.padding.pad_id if settings.padding else 0)
    settings.truncation = Truncation(max_tokens)
    return settings.compile()


def count_prompt_tokens(tokenizer: Any, prompt: str) -> int:
    """Count the tokens before the text: the prompt's, and any special ones that precede it."""
    if not prompt:
        return 0
    prompt_ids, special_ids = (list(tokenizer.encode_batch([text])[0].ids) for text in (prompt, ""))
    ends_with_special_token = prompt_ids[-1:] == special_ids[-1:]
    return len(prompt_ids) - 1 if ends_with_special_token else len(prompt_ids)


def run_network(session: Any, token_ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    inputs = {
        "input_ids": token_ids,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(token_ids),
        "position_ids": np.indices(token_ids.shape)[1],
    }
    names = [node.name for node in session.get_inputs()]
    if unknown_names := set(names) - inputs.keys():
        sys.exit(f"its ONNX export has the unsupported input {min(unknown_names)!r}")
    outputs = session.run(None, {name: inputs[name].astype(np.int64) for name in names})
    return outputs[0].astype(np.float32)


def pool_tokens(states: np.ndarray, mask: np.ndarray, mode: str) -> np.ndarray:
    """Reduce texts x tokens x dimensions to texts x dimensions, over the tokens in `mask`."""
    positions = np.arange(1, mask.shape[1] + 1)
    if mode == "cls":
        return states[np.arange(len(states)), mask.argmax(axis=1)]
    if mode == "lasttoken":
        return states[np.arange(len(states)), (mask * positions).argmax(axis=1)]
    if mode == "max":
        return np.where(mask[:, :, None], states, -np.inf).max(axis=1)
    weights = (mask * positions if mode == "weightedmean" else mask).astype(np.float32)
    totals = weights.sum(axis=1, keepdims=True).clip(min=1)
    divisors = np.sqrt(totals) if mode == "mean_sqrt_len_tokens" else totals
    return np.einsum("btd,bt->bd", states, weights) / divisors


def apply_layer(vectors: np.ndarray, layer: dict[str, Any], directory: Path) -> np.ndarray:
    from safetensors.numpy import load_file

    if layer["type"] == "Normalize":
        return normalize_rows(vectors)
    weights = load_file(directory / layer["weights"])
    outputs = vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0)
    return np.tanh(outputs) if layer["activation"] == "Tanh" else outputs


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


if __name__ == "__main__":
    main(*sys.argv[1:])
