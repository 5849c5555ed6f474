"""Ordered readiness gates for Kubernetes nodes."""

from pathlib import Path

MANIFESTS = (Path(__file__).parent / "manifests").resolve()
"""A link to the top-level folder in the repository, and a copy of it in a wheel."""
