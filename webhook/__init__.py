"""Ordered readiness gates for Kubernetes nodes."""

from pathlib import Path

MANIFESTS = Path(__file__).parent.parent / "manifests"
