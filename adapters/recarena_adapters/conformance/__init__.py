"""The checks that every adapter must pass, on small generated data.

A check takes a factory of unfitted adapters. It returns if they conform, and otherwise raises
`Nonconforming` or `NotApplicable`.
"""

from recarena_adapters.conformance.checks import CHECKS, NotApplicable
from recarena_adapters.conformance.fitted import Nonconforming

__all__ = ["CHECKS", "Nonconforming", "NotApplicable"]
