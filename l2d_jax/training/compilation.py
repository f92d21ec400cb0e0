"""JAX's persistent compilation cache."""

from pathlib import Path

import jax


def cache_compilations(folder: Path) -> None:
    """Keeps compiled programs in `folder`, unless the user has set up JAX's cache already."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        # By default only programs that took a second are kept, and most of ours take less.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
