"""Embedding the items' text with a pretrained language model, once."""

import hashlib
import json
import subprocess
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from recarena._utils.cache import get_cache_directory
from recarena._utils.console import notices
from recarena._utils.files import atomic_write
from recarena._utils.redact import redact
from recarena.data.dataset import Dataset, SideTable
from recarena.data.spec import is_local_model_path
from recarena.errors import InputError, ModelFailure
from recarena.execution.embedding_config import FILE_PATTERNS, read_config
from recarena.execution.environments import make_environment_spec, resolve_environment
from recarena_adapters import Build
from recarena_adapters.interface import download_model, embed, hash_value

REQUIRES = ("onnxruntime==1.32.0", "tokenizers==1.0.1", "safetensors>=0.8", "huggingface_hub>=2")
BUILD = Build(size="160 MB")


def with_embeddings(dataset: Dataset) -> Dataset:
    """Return `dataset` with item text embeddings, if its item table sets `embed`."""
    table = dataset.item_table
    if table is None or not table.embedder or table.vectors is not None:
        return dataset
    texts = _build_item_texts(table)
    if texts.empty:
        raise InputError("`embed` needs text, and the table of items has none")
    codes, distinct_texts = pd.factorize(texts, sort=True)
    try:
        distinct_vectors, revision = _embed_texts(table.embedder, distinct_texts.tolist())
    except ModelFailure as failure:
        raise InputError(f"embed: {failure.reason}") from None
    except InputError as error:
        raise InputError(
            f"embed: {table.embedder} could not be used: {error}\n"
            "Name a model on Hugging Face, or a folder as ./NAME."
        ) from None
    vectors = pd.DataFrame(distinct_vectors[codes], texts.index)
    name = Path(table.embedder).name
    note = f"The text of {len(texts):,} items is embedded by {name}, at revision {revision}."
    return replace(
        dataset, item_table=replace(table, vectors=vectors), notes=(*dataset.notes, note)
    )


def _build_item_texts(table: SideTable) -> pd.Series:
    """Join each item's title, other text and attributes. Skip values without a letter."""

    def get_sort_key(name: str) -> tuple:
        return name != table.title, table.kinds[name] != "text", name

    def join_cells(cells: tuple) -> str:
        values = (v for cell in cells for v in (cell if isinstance(cell, list) else [cell]))
        return ". ".join(v for v in values if isinstance(v, str) and any(map(str.isalpha, v)))

    frame = table.frame[sorted(table.kinds, key=get_sort_key)]
    texts = pd.Series([join_cells(row[1:]) for row in frame.itertuples()], frame.index, object)
    return texts[texts != ""]


def _locate_model(model: str) -> tuple[Path, str]:
    """Return the model's directory and revision: a commit, or for a local model a checksum."""
    if not is_local_model_path(model):
        output = _run_script(download_model, model, *FILE_PATTERNS)
        directory = Path(output.splitlines()[-1])
        return directory, directory.name
    directory = Path(model).expanduser().absolute()
    if not directory.is_dir():
        raise InputError("it is not a folder")
    checksums = []
    for path in sorted(path for pattern in FILE_PATTERNS for path in directory.glob(pattern)):
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        checksums.append([path.relative_to(directory).as_posix(), checksum])
    return directory, hash_value(checksums)[:16]


def _embed_texts(model: str, texts: list[str]) -> tuple[np.ndarray, str]:
    """Return the texts' vectors, from the cache if it has them, and the model's revision."""
    directory, revision = _locate_model(model)
    job = json.dumps({"config": asdict(read_config(directory)), "texts": texts})
    key = hash_value([Path(embed.__file__).read_text(), REQUIRES, revision, job])
    path = get_cache_directory("data") / "embeddings" / f"{key[:32]}.npy"
    if not path.exists():
        notices.print(f"Embedding {len(texts):,} texts with {model}, once.")
        with tempfile.NamedTemporaryFile("w") as file, atomic_write(path) as temporary_path:
            file.write(job)
            file.flush()
            _run_script(embed, directory, file.name, temporary_path)
    return np.load(path), revision


def _run_script(script: ModuleType, *arguments: str | Path) -> str:
    """Run a script in the embedding environment, and return what it printed."""
    python = resolve_environment(make_environment_spec(REQUIRES, BUILD, is_hermetic=True)).python
    command = [python, "-I", str(script.__file__), *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise InputError(redact("".join(process.stderr.strip().splitlines()[-1:])))
    return process.stdout
