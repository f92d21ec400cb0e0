"""Makes a user's Linen or NNX module a backbone."""

import contextlib
import dataclasses
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from l2d_jax.core.arrays import Tree
from l2d_jax.errors import require
from l2d_jax.files import digest
from l2d_jax.networks.convolution import Mode
from l2d_jax.networks.intake import Intake
from l2d_jax.networks.published import SHORT_NAMES
from l2d_jax.registration import Registry, UserFunction


@dataclasses.dataclass(frozen=True, eq=False)
class Registered:
    """It is applied as our own networks are. `first` are its first variables, or None to draw them."""

    function: UserFunction
    intake: Intake
    module: Any
    first: Tree

    def clone(self, intake: Intake) -> "Registered":
        return dataclasses.replace(self, intake=intake)

    def variables(self, seed: int, size: int) -> Tree:
        blank = self._blank(size)
        with self.function.blamed():
            variables = self.first or jax.jit(self._draw)(jax.random.key(seed), blank)
            features = jax.eval_shape(self.apply, variables, blank)
        shape: tuple[int, ...] = getattr(features, "shape", ())
        require(
            len(shape) == 2 and shape[0] == len(blank),
            f"Expected features [case, feature] from {self.function.role}, but {len(blank)} images gave "
            f"{f'the shape {shape}' if shape else type(features).__name__}.",
        )
        return jax.device_get({"params": {}, **variables})

    def structure(self, variables: Tree, size: int) -> str:
        """A digest of what it computes, in training and after, however its code is laid out."""

        def both(variables: Tree, images: jax.Array, key: jax.Array) -> Tree:
            trained = self.apply(variables, images, Mode(True), list(variables), {"params": key})
            return trained, self.apply(variables, images)

        with self.function.blamed():
            program = jax.make_jaxpr(both)(variables, self._blank(size), jax.random.key(0))
        return digest(re.sub(r" at \S+", "", str(program)), *map(np.asarray, program.consts))

    def apply(
        self, variables: Tree, images: jax.Array, mode: Mode = Mode(), mutable: Any = False, rngs: Any = None
    ) -> Any:
        def with_axis(method: Callable[..., Any], arguments: Any, keywords: Any, context: Any) -> Any:
            with _over_devices([context.module], nn.BatchNorm, mode.axis):
                return method(*arguments, **keywords)

        with nn.intercept_methods(with_axis):
            return self.module.apply(variables, images, mutable=mutable, rngs=rngs, **self._told(mode))

    def _draw(self, key: jax.Array, images: jax.Array) -> Tree:
        return self.module.init(key, images, **self._told(Mode()))

    def _told(self, mode: Mode) -> dict[str, bool]:
        """Its `__call__` takes whether it trains after the images, or takes nothing more."""
        names = list(inspect.signature(self.function.function).parameters)[2:3]
        is_opposite = {"deterministic", "use_running_average"}
        return {name: mode.train != (name in is_opposite) for name in names if name not in ("rngs", "kwargs")}

    def _blank(self, size: int) -> np.ndarray:
        return np.zeros((2, size, size, len(self.intake.mean)), np.float32)


class _RegisteredNNX(Registered):
    """`module` is its graph and the layouts of its weights, its other state and its generators."""

    def apply(
        self, variables: Tree, images: jax.Array, mode: Mode = Mode(), mutable: Any = False, rngs: Any = None
    ) -> Any:
        from flax import nnx

        graph, params, others, generators = self.module
        key = rngs["params"] if rngs else jax.random.key(0)
        fresh = [
            jax.random.split(jax.random.fold_in(key, place), like.shape)
            if jnp.issubdtype(like.dtype, jax.dtypes.prng_key)
            else jnp.zeros(like.shape, like.dtype)
            for place, like in enumerate(jax.tree.leaves(generators))
        ]
        model = nnx.merge(
            graph,
            _laid_out(params, variables["params"]),
            _laid_out(others, variables["batch_stats"]),
            jax.tree.unflatten(jax.tree.structure(generators), fresh),
        )
        (model.train if mode.train else model.eval)()
        takes_rngs = "rngs" in inspect.signature(self.function.function).parameters
        with _over_devices([node for _, node in nnx.iter_graph(model)], nnx.BatchNorm, mode.axis):
            features = model(images, **self._told(mode), **({"rngs": nnx.Rngs(key)} if takes_rngs else {}))
        state = {"batch_stats": _by_path(nnx.split(model, nnx.Param, nnx.RngState, ...)[-1])}
        return features if mutable is False else (features, state if mode.train else {})


@contextlib.contextmanager
def _over_devices(layers: Sequence[Any], batch_norm: type, axis: str | None) -> Iterator[None]:
    """Devices that share a batch must share its statistics, which a user's module cannot know."""
    norms = [layer for layer in layers if axis and isinstance(layer, batch_norm) and not layer.axis_name]  # type: ignore[attr-defined]
    try:
        for norm in norms:
            object.__setattr__(norm, "axis_name", axis)
        yield
    finally:
        for norm in norms:
            object.__setattr__(norm, "axis_name", None)


def _by_path(state: Tree) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def _laid_out(like: Tree, arrays: Mapping[str, Any]) -> Tree:
    return jax.tree.unflatten(
        jax.tree.structure(like), [jnp.asarray(arrays[path]) for path in _by_path(like)]
    )


BACKBONES: Registry[Registered] = Registry("backbone", {}, reserved="|".join([*SHORT_NAMES, "pixels"]))


def register_backbone(
    name: str,
    module: Any,
    *,
    variables: Mapping[str, Any] | None = None,
    mean: float | Sequence[float] = 0.0,
    deviation: float | Sequence[float] = 1.0,
    channels: int = 3,
) -> None:
    """Makes a Flax module a network for images, wherever `resnet18` can stand. Registering again replaces it.

    Args:
      name: letters, digits and underscores, and not the name of a built-in encoder.
      module: an instance of a Linen or an NNX module. It maps images [case, height, width, channel] to
        features [case, feature], and may take `train` after the images.
      variables: a Linen module's first weights and statistics. By default each seed draws its own. An NNX
        module starts from those that it holds.
      mean, deviation: of pixels from 0 to 1, for all channels or for each. By default it gets those pixels.
      channels: 3, or 1 for grey.
    """
    from flax import nnx  # only here, since importing it takes time

    role, is_nnx = f"the backbone {name}", isinstance(module, nnx.Module)
    require(
        (is_nnx or isinstance(module, nn.Module)) and callable(module),
        f"Give an instance of a Linen or an NNX module as {role}, such as Net() and not Net.",
    )
    require(
        variables is None or (not is_nnx and isinstance(variables, Mapping) and "params" in variables),
        f"The variables of {role} must be as a Linen module's init gives them. An NNX module holds its own.",
    )
    require(
        channels in (1, 3) and {np.size(mean), np.size(deviation)} <= {1, channels} and np.min(deviation) > 0,
        f"Give {role} 1 or 3 channels, with a mean and a positive deviation for all or for each.",
    )
    means, deviations = (
        tuple(np.broadcast_to(each, channels).astype(float).tolist()) for each in (mean, deviation)
    )
    about = UserFunction(role, type(module).__call__, (), {}), Intake(means, deviations)
    if not is_nnx:
        first = jax.tree.map(np.array, dict(variables)) if variables else None
        return BACKBONES.add(name, Registered(*about, module, first))
    graph, *states = nnx.split(module, nnx.Param, nnx.RngState, ...)
    params, generators, others = states
    first = jax.tree.map(np.array, {"params": _by_path(params), "batch_stats": _by_path(others)})
    layouts = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), (params, others, generators)
    )
    BACKBONES.add(name, _RegisteredNNX(*about, (graph, *layouts), first))
