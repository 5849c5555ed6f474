"""Kubernetes objects as we read them, with only the fields that we use."""
