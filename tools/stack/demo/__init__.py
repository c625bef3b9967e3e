"""The outside world that the reference DAGs need, as pods in a namespace of its own. For the demo and tests only."""
