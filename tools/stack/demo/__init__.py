"""The external services that the reference DAGs need, as pods in their own namespace. For the demo and tests only."""
