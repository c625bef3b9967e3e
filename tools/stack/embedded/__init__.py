"""Upstream Kubernetes with real pods, in private Linux namespaces: kind without Docker."""
