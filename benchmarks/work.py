"""What a benchmark is: one job on made-up data, done by l2d_jax and by PyTorch."""

import abc
import copy
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import numpy as np
import torch

from benchmarks.graphs import Graphs


@dataclasses.dataclass(frozen=True)
class Setting:
    """What both sides have in common."""

    device: str = "cpu"  # as PyTorch names it
    precision: str = "float32"

    def tensors(self, tree: Any, trained: bool = False) -> Any:
        """A copy of every array on PyTorch's device, with integers as it wants them for indices."""

        def tensor(array: Any) -> torch.Tensor:
            value = torch.tensor(np.asarray(array), device=self.device, requires_grad=trained)
            return value.long() if value.dtype == torch.int32 else value

        return jax.tree.map(tensor, tree)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device, torch.bfloat16, enabled=self.precision == "bfloat16")

    def assert_same(self, theirs: Any, ours: Any) -> None:
        theirs = theirs.detach().float().cpu().numpy()
        tolerance = 1e-4 if self.precision == "float32" else 5e-2
        np.testing.assert_allclose(theirs, ours, rtol=tolerance, atol=tolerance * np.abs(ours).max())


class Work(abc.ABC):
    """PyTorch's side is a `forward` pass, which may be compiled, and the loop around it."""

    name: ClassVar[str]
    unit: ClassVar[str]
    units_a_step: int
    steps: ClassVar[int]  # in one timed turn on a CPU
    loop_steps: ClassVar[int] = 0  # the same for `looped`, if the work has that form
    gpu_steps: ClassVar[int]  # in one of our turns on a GPU
    compile_options: ClassVar[dict[str, Any]] = {}
    graphs: Graphs | None = None

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.random = np.random.default_rng(0)

    @abc.abstractmethod
    def ours(self, steps: int) -> object:
        """Through the same function that the commands call."""

    @abc.abstractmethod
    def forward(self, *arguments: Any) -> torch.Tensor:
        """All runs or experts at once."""

    @abc.abstractmethod
    def theirs(self, forward: Callable[..., torch.Tensor], steps: int) -> object: ...

    def looped(self, steps: int) -> object:
        """PyTorch with one run or expert at a time."""
        raise NotImplementedError

    @abc.abstractmethod
    def check(self, forward: Callable[..., torch.Tensor]) -> None:
        """Raises unless every side gets the same numbers from the same weights and batch."""

    def under(self, graphs: Graphs) -> Self:
        """The same work, whose steps PyTorch replays."""
        work = copy.copy(self)
        work.graphs = graphs
        return work

    def descend(
        self, optimizer: torch.optim.Optimizer, rate: Callable, losses: Callable, *draws: torch.Tensor
    ) -> None:
        """PyTorch's training loop. `rate` takes a step's number, and `losses` its row of each of `draws`."""
        [group], steps = optimizer.param_groups, len(draws[0])

        def step(*drawn: torch.Tensor) -> None:
            optimizer.zero_grad()
            with self.setting.autocast():
                loss = losses(*drawn).sum()
            loss.backward()
            optimizer.step()

        if self.graphs is None:
            for number in range(steps):
                group["lr"] = rate(number)
                step(*(table[number] for table in draws))
            return

        # A graph keeps every number that Python gave it, so all that changes is looked up on the device.
        rates = torch.tensor(list(map(rate, range(steps))), device=self.setting.device)
        counter = torch.zeros(1, dtype=torch.long, device=self.setting.device)
        group.update(lr=rates[0].clone(), capturable=True)

        @self.graphs.replayed
        def next_step() -> None:
            torch.index_select(rates, 0, counter, out=group["lr"].view(1))
            step(*(table.index_select(0, counter)[0] for table in draws))
            counter.add_(1)

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*capturable=True")  # said of the steps that warm up
            for _ in range(steps):
                next_step()

    def disturbed(self, params: Any, scale: float) -> Any:
        """For checks: a layer that starts at zero would hide all that lies under it."""
        return jax.tree.map(
            lambda leaf: np.asarray(leaf) + scale * self.random.standard_normal(leaf.shape, np.float32),
            params,
        )
