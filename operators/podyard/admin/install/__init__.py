"""The chart's other half: the model of its values, and the programs that its Job, init containers and probes run."""
