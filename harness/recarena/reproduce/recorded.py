"""Reading the parameters and package versions that results recorded for a model."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recarena.config.plan import parse_model_entry
from recarena.errors import InputError
from recarena.execution.environments import PYTHON_VERSION_KEY
from recarena.execution.interpreters import parse_minor_version
from recarena.experiment.records import FitKey, FitSettings, RecordedFits
from recarena.models.config import ModelConfig
from recarena.results.path_map import PathMap
from recarena.results.store import StoredResults


def read_recorded_fits(results: StoredResults, config: ModelConfig) -> RecordedFits:
    """Read a ranked model's rows of `fits.csv`. Raises InputError if they are incomplete."""
    manifest = results.manifest
    paths = PathMap.load(manifest)
    try:
        fits = {}
        for row in results.fits[results.fits["model"] == config.name].itertuples():
            params = _validate_params(config, paths.restore_strings(json.loads(row.params)))
            key = FitKey(row.objective, row.fold, row.seed, row.replicate)
            fits[key] = FitSettings(params, int(row.fit_seed))
        first_seed = manifest.experiment["seed"]
        for objective in {manifest.rank_by, *(key.objective for key in fits)}:
            expected_keys = {
                FitKey(objective, fold, seed)
                for fold in range(len(manifest.folds))
                for seed in range(first_seed, first_seed + manifest.seeds)
            }
            if objective not in manifest.metrics or not fits.keys() >= expected_keys:
                raise ValueError("fits.csv lacks one of its fits")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(
            f"{results.folder}: the record of {config.name!r} cannot be used: {error}"
        ) from None
    return fits


def with_recorded_versions(results: StoredResults, config: ModelConfig) -> ModelConfig:
    """Return `config` with its recorded members, and each stage's recorded package versions."""
    records = [record for record in results.manifest.models if record.name == config.name]
    if len(records) != 1:
        raise InputError(f"{results.folder}: the manifest needs one record of {config.name!r}")
    (record,) = records
    if config.adapter.is_reranker and not config.members:  # default members depend on the data
        entries = next(iter(read_recorded_fits(results, config).values())).params["members"]
        config = replace(config, members=tuple(map(_build_default_member, entries)))
    environments = {member.name: member.environment for member in record.members}
    members = []
    for member, candidate_model in zip(config.members, config.candidate_models, strict=False):
        if fingerprint := environments.get(candidate_model.name):  # format 3 lacks it
            member = replace(member, versions=_get_versions(results, fingerprint))
        members.append(member)
    versions = _get_versions(results, record.environment)
    return replace(config, members=tuple(members), versions=versions)


def _build_default_member(entry: Mapping[str, Any]) -> ModelConfig:
    if not str(entry["model"]).startswith("native."):  # any other model would need consent
        raise InputError(f"{entry['model']!r} is a recorded member, but not a default member")
    return parse_model_entry({"model": entry["model"]})


def _validate_params(config: ModelConfig, params: Mapping[str, Any]) -> dict[str, Any]:
    """Validate only the non-default values, because a default may be invalid as user input."""
    defaults = config.adapter.defaults
    changed_params = {
        name: value
        for name, value in params.items()
        if json.dumps(defaults.get(name)) != json.dumps(value)  # as JSON, 1, 1.0 and true differ
    }
    return defaults | config.adapter.validate_params(changed_params)


def _get_versions(results: StoredResults, fingerprint: str) -> dict[str, str]:
    environment = results.manifest.environments.get(fingerprint)
    if environment is None:
        raise InputError(f"{results.folder}: the manifest lacks the environment {fingerprint!r}")
    # A library's build for another Python may round differently, which changes the SGD trajectory.
    return {**environment.packages, PYTHON_VERSION_KEY: parse_minor_version(environment.python)}
