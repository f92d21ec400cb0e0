"""The small mode of any config: the same stages, with next to no work and no weights to download."""

from collections.abc import Mapping
from typing import Any

from l2d_jax.embedding.encoder import PIXELS

_NETWORKS = ("encoder.name", "backbone.name", "error_backbone")
_AT_MOST = {"steps": 4, "batch": 8, "batch_size": 8, "width": 16, "size": 16, "context_draws": 2}


def shrunk(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to these settings, by path."""
    changes: dict[str, Any] = {"most_cases": 500}
    for path, value in settings.items():
        if path in ("seeds", "experts"):
            changes[path] = value[:1]
        elif path in ("labels_per_class", "context_per_class") and isinstance(value, tuple):
            changes[path] = (2,)
        elif path.endswith(_NETWORKS) and value not in ("", PIXELS):
            changes[path] = "wrn-10-1"
        elif isinstance(value, int) and path.endswith(tuple(_AT_MOST)):  # a user's may be of another type
            changes[path] = min(value, *(most for ending, most in _AT_MOST.items() if path.endswith(ending)))
    return changes
