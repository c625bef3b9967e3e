import os
from pathlib import Path


def root() -> Path:
    return Path(os.environ.get("PODYARD_HUB_DATA", "/data"))
