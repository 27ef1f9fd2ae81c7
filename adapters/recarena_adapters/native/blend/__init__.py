"""The weighted blend of native models."""
