"""Kubernetes clients and helpers that the executors, the operators and the admin programs share."""
