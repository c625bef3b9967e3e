from typing import Any

from pydantic import Field

from podyard.settings.base import Section


class Placement(Section):
    node_selector: dict[str, str] = Field(default_factory=dict)
    """Selects nodes by their labels. For the same label, a task's own value wins, and then that of its size."""
    tolerations: list[dict[str, str | int]] = Field(default_factory=list)
    """Adds tolerations to each pod's own."""
    affinity: dict[str, Any] = Field(default_factory=dict)
    """Sets `nodeAffinity`, `podAffinity` and `podAntiAffinity`, each unless a task sets it for its pod."""
