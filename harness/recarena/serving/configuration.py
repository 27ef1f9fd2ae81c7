"""All that a final fit takes besides its data, from a model's name or from a saved model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from recarena.data.dataset import Dataset
from recarena.data.spec import DEFAULT_EMBEDDER
from recarena.errors import InputError
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.protocol.splitters import BUILT_IN as SPLITTERS
from recarena.serving.fit_protocol import FitProtocol
from recarena.serving.fitted import AdapterCode, FittedModel, ModelMetadata
from recarena_adapters import Adapter


@dataclass(frozen=True)
class Configuration:
    model: ModelConfig
    protocol: FitProtocol = field(default_factory=FitProtocol)
    original_data: Dataset | None = None  # if it was given in memory: for its side tables


def configure_model(reference: str | type[Adapter], params: Mapping[str, Any]) -> Configuration:
    """Check a model's name or class and its parameters. The data decides the protocol."""
    if not isinstance(reference, str | type):
        raise InputError(f"a model is a name or an Adapter class, not a {type(reference).__name__}")
    if isinstance(reference, str):
        adapter = registry.find(reference)
    else:
        adapter = registry.from_class(reference)
    params = adapter.validate_params(params)
    if adapter.is_reranker:
        from recarena.config.plan import parse_model_entry

        return Configuration(parse_model_entry({"model": adapter.label, "params": params}))
    spec = adapter.build_environment_spec((), params)
    return Configuration(ModelConfig(adapter.label, adapter, spec, params))


@dataclass(frozen=True)
class SavedConfiguration:
    """A saved model's configuration, with its adapters not yet imported."""

    metadata: ModelMetadata
    protocol: FitProtocol
    locate_code: Callable[[], AdapterCode]
    members: Mapping[str, SavedConfiguration]

    @classmethod
    def from_model(cls, model: FittedModel) -> Self:
        members = {name: cls.from_model(member) for name, member in model.members.items()}
        return cls(model.metadata, model.protocol, model.locate_code, members)

    def resolve(self, trust: bool) -> Configuration:
        """Import the adapters. Any but a built-in one needs `trust`, as do other plug-ins."""
        split = self.protocol.validation_split
        if split and split.get("method") not in SPLITTERS and not trust:
            raise _build_trust_error(f"the splitter {split.get('method')!r}")
        embedder = self.protocol.side_tables.get("items", {}).get("embed")
        if embedder not in (None, DEFAULT_EMBEDDER) and not trust:
            raise _build_trust_error(f"the language model {embedder!r}")
        return Configuration(self._build_model_config(trust), self.protocol)

    def _build_model_config(self, trust: bool) -> ModelConfig:
        name = self.metadata.name
        params = self.metadata.params
        ref, requires = self.locate_code()
        if not trust and (not ref.built_in or params.get("config")):  # RecBole evaluates `config`
            raise _build_trust_error(f"the saved code of {name}")
        adapter = registry.from_ref(name, ref, requires)
        members = tuple(
            replace(member._build_model_config(trust), name=member_name)
            for member_name, member in self.members.items()
        )
        spec = adapter.build_environment_spec(requires, params)
        versions = self.metadata.packages
        return ModelConfig(name, adapter, spec, params, members=members, versions=versions)


def _build_trust_error(code: str) -> InputError:
    return InputError(f"fitting would run {code}; if you trust it, load the model with trust=True")
