"""What the `make` targets run: tools, the embedded cluster, images and the demo. No part of the package."""
