"""The inputs of the skill model: for a case and a possible label, the columns of each of its effects."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.core.arguments import namespace_of
from l2d_jax.core.arrays import Array
from l2d_jax.core.cases import Cases
from l2d_jax.embedding.kernel import KernelBasis

# By effect. Each has a row of weights: for everyone, for each class, each expert, each expert in each class.
Columns = dict[str, Array]

_BANDS = (0, 4, 16, 64, 2**31)  # each band of eigenfunctions has a variance, so the smoothness is learnt
_POINTS, _CLASS_POINTS, _ALL_CLASS_POINTS = 128, 64, 4096
_EXPERT_FUNCTIONS, _EXPERT_CLASS_FUNCTIONS = 16, 4  # fewer, since these cost time for every review
_BLOCK = 1024


class Hyperprior(NamedTuple):
    """What is assumed of the effects' sizes until the answers say otherwise."""

    bands: tuple[float, ...]  # each band's deviation on the logit
    pseudo_count: float  # how many well-determined weights each assumed size counts as


# A log shows for itself what matters. A few answers cannot, and are of use only if skill follows the content.
FOR_A_LOG, FOR_FEW_ANSWERS = Hyperprior((0.25,) * 4, 0.3), Hyperprior((2.0, 1.5, 0.7, 0.4), 2.0)


class _Block(NamedTuple):
    """Columns that share a prior variance."""

    values: Array  # [case, class or 1, column]
    deviation: float  # a guess at the size of their effect on the logit, which counts in small logs only


@struct.dataclass
class Effects:
    """Attributes:
    everywhere, within_class: smooth functions of the embedding.
    signal_mean, signal_scale: standardise what the classifier's probabilities say of a case.
    """

    everywhere: KernelBasis
    within_class: KernelBasis
    signal_mean: Array
    signal_scale: Array

    @classmethod
    def fit(cls, cases: Cases) -> "Effects":
        features, labels = np.asarray(cases.features), np.asarray(cases.labels)
        members = [np.flatnonzero(labels == label) for label in range(cases.classes)]
        signals = _signals(np.asarray(cases.log_probs, np.float32))[np.arange(len(labels)), labels]
        class_points = min(_CLASS_POINTS, max(4, _ALL_CLASS_POINTS // cases.classes))
        return cls(
            _by_band(KernelBasis.fit(features, [np.arange(len(labels))], _POINTS)),
            _by_band(KernelBasis.fit(features, members, class_points)),
            signals.mean(axis=0),
            np.maximum(signals.std(axis=0), 0.05),
        )

    def columns(self, cases: Cases) -> dict[str, list[Array]]:
        """In blocks [case, class or 1, column], for every label that the cases could have."""
        return {name: [block.values for block in blocks] for name, blocks in self._blocks(cases).items()}

    def columns_at_labels(self, cases: Cases) -> Columns:
        """[case, column]."""

        def of_case(case: Cases) -> Columns:
            def at_label(block: _Block) -> Array:
                return block.values[0, case.labels % block.values.shape[1]]  # one row may serve all classes

            return {
                name: jnp.concatenate([at_label(block) for block in blocks])
                for name, blocks in self._blocks(case.at(None)).items()
            }

        return jax.lax.map(of_case, cases, batch_size=_BLOCK)

    def initial_variances(self, cases: Cases, hyperprior: Hyperprior) -> tuple[Columns, Columns]:
        """For each column, its weights' assumed variance, and a number for those that share one."""
        variance, component = {}, {}
        for name, blocks in self._blocks(cases.at(slice(1)), hyperprior).items():
            widths = [block.values.shape[2] for block in blocks]
            variance[name] = np.repeat([block.deviation**2 for block in blocks], widths).astype(np.float32)
            component[name] = np.repeat(range(len(blocks)), widths)
        return variance, component

    def _blocks(self, cases: Cases, hyperprior: Hyperprior = FOR_A_LOG) -> dict[str, list[_Block]]:
        """Each effect starts with its constant."""
        one = jnp.ones((len(cases.features), 1, 1))
        signals = (_signals(cases.log_probs) - self.signal_mean) / self.signal_scale
        log_odds = signals[..., :1]
        covariates = one[..., :0] if cases.covariates is None else cases.covariates[:, None]
        everywhere, within = self.everywhere(cases.features), self.within_class(cases.features)
        bands = functools.partial(_bands, deviations=hyperprior.bands)
        return {
            "all": [_Block(one, 2.0), _Block(signals, 0.3), _Block(covariates, 0.5), *bands(everywhere)],
            "class": [_Block(one, 0.5), _Block(log_odds, 0.15), *bands(within)],
            "expert": [
                _Block(one, 0.7),
                _Block(log_odds, 0.15),
                _Block(covariates, 0.2),
                *bands(everywhere[..., :_EXPERT_FUNCTIONS]),
            ],
            "expert_class": [_Block(one, 0.6), *bands(within[..., :_EXPERT_CLASS_FUNCTIONS])],
        }


def _signals(log_probs: Array) -> Array:
    """[case, class, signal]: how likely the classifier finds each class, and how sure it is of the case."""
    xp = namespace_of(log_probs)
    log_probs = xp.maximum(log_probs, -14)
    probs = xp.exp(log_probs)
    log_odds = log_probs - xp.log(1e-5 - xp.expm1(log_probs))
    entropy = -(probs * log_probs).sum(axis=1, keepdims=True)
    return xp.stack(xp.broadcast_arrays(log_odds, probs, entropy, xp.log(entropy + 1e-4)), axis=-1)


def _bands(functions: Array, deviations: tuple[float, ...]) -> list[_Block]:
    edges = zip(itertools.pairwise(_BANDS), deviations, strict=True)
    return [
        _Block(functions[..., low:high], deviation)
        for (low, high), deviation in edges
        if low < functions.shape[-1]
    ]


def _by_band(basis: KernelBasis) -> KernelBasis:
    """Scales each band to a total variance of 1, unless it has next to none."""
    scale = np.empty_like(basis.variance)
    for low, high in itertools.pairwise(_BANDS):
        scale[:, low:high] = (basis.variance[:, low:high].sum(axis=1, keepdims=True) + 1e-3) ** -0.5
    return dataclasses.replace(
        basis, projection=basis.projection * scale[:, None], variance=basis.variance * scale**2
    )
