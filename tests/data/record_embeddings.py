"""Record sentence-transformers' own files and vectors for `test_embedding_models.py`.

Run `python tests/data/record_embeddings.py` where sentence-transformers is installed. The archive
leaves out the network and the tokenizer, which the tests download as an ONNX export.
"""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
SENTENCES = [
    "Red lipstick",
    "Cordless drill with two batteries and a carrying case",
    "Espresso machine. " + "It grinds, tamps, brews and steams milk. " * 28 + "Buy a kettle",
]
ARCHIVE = Path(__file__).with_name("embeddings.tar.xz")


def create_models():
    def create_model(*output_modules, max_seq_length=256, **options):
        transformer = modules.Transformer(MODEL, max_seq_length=max_seq_length)
        return SentenceTransformer(modules=[transformer, *output_modules], device="cpu", **options)

    torch.manual_seed(0)
    return {
        "mean": create_model(modules.Pooling(WIDTH, "mean"), max_seq_length=512),
        "last_token": create_model(modules.Pooling(WIDTH, "lasttoken"), max_seq_length=8),
        "dense": create_model(
            modules.Pooling(WIDTH, "mean"),
            modules.Dense(WIDTH, 8),
            modules.Normalize(),
            modules.Dense(8, 6, bias=False, activation_function=None),
            prompts={"document": "passage: "},
            default_prompt_name="document",
            truncate_dim=4,
        ),
        "every_mode_after_a_prompt": create_model(
            modules.Pooling(WIDTH, modules.Pooling.POOLING_MODES, include_prompt=False),
            prompts={"query": "Find this product: "},
            default_prompt_name="query",
        ),
    }


def add_model(archive, name, directory):
    """Add a model's settings, and the vectors that the library gives after loading them."""
    vectors = SentenceTransformer(str(directory)).encode(SENTENCES, normalize_embeddings=True)
    with tempfile.NamedTemporaryFile() as file:
        np.savez(file, texts=SENTENCES, vectors=vectors)
        file.flush()
        archive.add(file.name, f"{name}/expected.npz")
    for path in sorted([*directory.rglob("*.json"), *directory.glob("*_Dense/*.safetensors")]):
        if path.name != "tokenizer.json":
            archive.add(path, f"{name}/{path.relative_to(directory)}")


if __name__ == "__main__":
    with tarfile.open(ARCHIVE, "w:xz", dereference=True) as archive:
        add_model(archive, "before_5.4", Path(snapshot_download(MODEL)))
        for name, model in create_models().items():
            with tempfile.TemporaryDirectory() as directory:
                model.save(directory, create_model_card=False)
                if name == "last_token":  # as versions before 5.4 saved it
                    flags = {"pooling_mode_cls_token": False, "pooling_mode_lasttoken": True}
                    config = {"word_embedding_dimension": WIDTH, **flags}
                    Path(directory, "1_Pooling/config.json").write_text(json.dumps(config))
                add_model(archive, name, Path(directory))
