"""Development tools that are no part of the package: the embedded cluster, the demo, test servers and benchmarks."""
