"""The image data sets and the users' simulated experts, by name."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from l2d_jax.core.artificial import label_or_other_class
from l2d_jax.datasets import medmnist
from l2d_jax.datasets.cifar100 import load_cifar100
from l2d_jax.datasets.dataset import Dataset, Expert
from l2d_jax.datasets.digits import load_digits
from l2d_jax.datasets.people import POOLED
from l2d_jax.datasets.simulated import NAME_PATTERN
from l2d_jax.datasets.specialists import KINDS, Simulate, Simulated
from l2d_jax.errors import require
from l2d_jax.randomness import generator
from l2d_jax.registration import Registry, UserFunction, with_settings

# Each reader takes the folder that holds its files.
DATASETS: dict[str, Callable[[Path], Dataset]] = {
    "digits": lambda data_dir: load_digits(),
    "cifar100": load_cifar100,
    **{
        name: functools.partial(medmnist.load_medmnist, source) for name, source in medmnist.DOWNLOADS.items()
    },
}
AUTO = "auto"  # in place of experts: those that suit the data
REAL = "real"  # no simulation: the data set's own people
_INPUTS = ("labels", "num_classes", "features", "images", "subclasses", "specialities", "role", "random")


@dataclasses.dataclass(frozen=True)
class RegisteredExpert:
    """No draw depends on a setting, so that the values of a sweep are compared on the same luck."""

    function: ClassVar[UserFunction]
    registered_name: ClassVar[str]

    def check(self, dataset: Dataset) -> None:
        require(
            dataset.subclasses is not None or "subclasses" not in self.function.inputs,
            f"{dataset.name} has no subclasses for {self.function.role}. Choose another data set.",
        )

    def simulate(self, dataset: Dataset, features: np.ndarray) -> Expert:
        """The one expert of the limited-expert study, who is the same for every seed."""
        random, classes = generator("registered expert", self.registered_name), len(dataset.classes)
        specialities = np.sort(random.permutation(classes)[: -(-classes // 2)])
        answers, p_correct = self._answer(dataset, features, "training", specialities, random)
        return Expert(answers, strong=p_correct > 0.5)

    def simulator(self, dataset: Dataset, features: np.ndarray, seed: int) -> Simulate:
        """For the population study."""
        train, classes = dataset.rows("train"), len(dataset.classes)
        counts = np.bincount(dataset.labels[train], minlength=classes).clip(1)

        def simulate(name: str, role: str, special_classes: np.ndarray) -> Simulated:
            random = generator("registered expert", self.registered_name, seed, name)
            answers, p_correct = self._answer(dataset, features, role, special_classes, random)
            return Simulated(answers, np.bincount(dataset.labels[train], p_correct[train], classes) / counts)

        return simulate

    def _answer(
        self,
        dataset: Dataset,
        features: np.ndarray,
        role: str,
        specialities: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The answer to every case, and the chance that it had of being right."""
        labels, classes = dataset.labels, len(dataset.classes)
        # Drawn first, so that they do not depend on how much the user's function draws.
        chances, offsets = random.random(len(labels)), random.integers(1, classes, len(labels))
        inputs = {
            "labels": labels,
            "num_classes": classes,
            "features": features,
            "images": jax.tree.map(np.asarray, dataset.images) if "images" in self.function.inputs else None,
            "subclasses": dataset.subclasses,
            "specialities": specialities,
            "role": role,
            "random": random,
        }
        result = self.function(inputs, self)
        self.function.require_shape(result, "answers or probabilities", "[case]", labels.shape)
        result = np.asarray(result)
        if result.dtype.kind in "iu":
            require(
                ((result >= 0) & (result < classes)).all(),
                f"Integers from {self.function.role} are answers, so classes from 0 to {classes - 1}.",
            )
            return result.astype(np.int32), (result == labels).astype(float)
        self.function.require_probabilities(result)
        answers = label_or_other_class(offsets, chances < result, labels, classes)
        return answers.astype(np.int32), result.astype(float)


# The built-in experts have no settings but their names.
EXPERTS: Registry[RegisteredExpert] = Registry(
    "expert", {}, reserved="|".join([NAME_PATTERN, *KINDS, REAL, AUTO, POOLED])
)


def register_expert(name: str, simulate: Callable[..., Any]) -> None:
    """Makes a function a simulated expert for either study's `experts`. Registering again replaces it.

    Args:
      name: letters, digits and underscores, and not the name of a built-in expert.
      simulate: gives an array [case], either of the chances that the expert is right or, as integers, of
        their answers. It takes the inputs that its parameters name, such as `labels` and `random`.
        docs/extending.md lists them. Its other parameters become settings, where their defaults are numbers,
        booleans or strings.
    """
    function = UserFunction.of(f"the expert {name}", simulate, _INPUTS)
    expert = with_settings(
        RegisteredExpert, function.role, function.settings, function=function, registered_name=name
    )
    EXPERTS.add(name, dataclasses.dataclass(frozen=True)(expert)())
