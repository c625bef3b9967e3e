"""The implementation of the `make` targets: programs, the embedded cluster, images and the demo."""
