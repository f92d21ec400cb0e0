"""G(x, k, e), the probability that expert e is right on case x if its label is k.

A hierarchical logistic model whose variances are learnt. An expert's own effects have the mean zero, so one
with few answers stays near the population. Each case and each group has an effect too, never known of a
new one: without it, fifty answers to one hard case would pass for fifty hard cases.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from l2d_jax.backend import compiling
from l2d_jax.bayes.effects import FOR_A_LOG, Columns, Effects, Hyperprior
from l2d_jax.bayes.speciality import bonus_evidence, bonus_logit, learn_bonus
from l2d_jax.bayes.variational import Gaussian, Linear, improve, learn_variance
from l2d_jax.core.arrays import Array, Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Assessments, Reviews

_SHARED, _PER_EXPERT = ("all", "class"), ("expert", "expert_class")
_FIT_STEPS, _ADAPT_STEPS = 14, 8
_REFIT_STEPS = 2  # from the whole log's fit, to forget some of its cases
_FEW_REVIEWS = 2000  # fitted in less time than optimising the program would take
_BONUS_STEPS = (3, 6, 9)  # not all: a bonus lowers the other logits, and would go on to confirm itself
_NEWCOMER_VARIANCE = 0.15  # at least: a few experts who are alike do not show that the next one is
_NEWCOMER_CLASS_VARIANCE = 3.0  # the same for their skill by class, over the number of known experts
_CASE_VARIANCE = 0.5  # an initial value, like those of `Effects`


@struct.dataclass
class ExpertEffects:
    """The effects that differ from one expert to the next.

    Attributes:
      weights: of the effects "expert" [expert, 1, column] and "expert_class" [expert, class, column].
      speciality: [expert, class], the log-odds of being the class that gets the bonus.
    """

    weights: Gaussian
    speciality: Array


@struct.dataclass
class Population:
    """What all experts have in common.

    Attributes:
      shared: the weights of the effects "all" [1, column] and "class" [class, column].
      variance: of the prior of every effect's weights, [column].
      typical_logit: [class], the shared logit over the cases of the log.
      bonus: on the logit, in an expert's speciality.
    """

    effects: Effects
    shared: Gaussian
    variance: Columns
    typical_logit: Gaussian
    bonus: Array

    @functools.partial(jax.jit, static_argnums=1)  # one program loads faster than a dozen operations
    def newcomers(self, count: int) -> ExpertEffects:
        """Experts with no history."""
        rows = {"expert": 1, "expert_class": len(self.typical_logit.mean)}
        variance = {name: jnp.tile(self.variance[name], (count, rows[name], 1)) for name in _PER_EXPERT}
        variance["expert"] = variance["expert"].at[..., 0].max(_NEWCOMER_VARIANCE)
        weights = Gaussian(jax.tree.map(jnp.zeros_like, variance), variance)
        return ExpertEffects(weights, jnp.zeros((count, rows["expert_class"])))


class SkillFit(NamedTuple):
    """Attributes:
    logits: [review], of G at the label, as if the case were new.
    refits: the model without each set of held-out cases.
    """

    model: tuple[Population, ExpertEffects]
    logits: np.ndarray
    refits: list[tuple[Population, ExpertEffects]]


def fit_skill(
    cases: Cases,
    reviews: Reviews,
    experts: int,
    groups: np.ndarray | None = None,
    effects: Effects | None = None,
    hyperprior: Hyperprior = FOR_A_LOG,
    held_out: Sequence[np.ndarray] = (),
) -> SkillFit:
    """The `effects` are by default those of the reviewed cases. Each of `held_out` is a mask of reviews."""
    reviewed = reviews.covers(len(cases.labels))
    cases, reviews = cases.at(reviewed), reviews.of_cases(reviewed)
    levels = {"case": np.arange(len(cases.labels))}
    if groups is not None and len(np.unique(groups[reviewed])) < reviewed.sum():
        levels["group"] = np.unique(groups[reviewed], return_inverse=True)[1]
    counts = np.array([np.ones(len(reviews)), *(~mask for mask in held_out)], np.float32)
    counts *= 1 if reviews.weight is None else reviews.weight
    reviews, effects = reviews.replace(time=None, weight=None), effects or Effects.fit(cases)
    cases, levels = take(
        (cases, levels), np.resize(levels["case"], padded_count(len(cases.labels), len(reviews)))
    )
    optimisation = compiling.NONE if len(reviews) <= _FEW_REVIEWS else None
    fit = compiling.jit(_fit, optimisation, static_argnums=(5, 6))
    fits, logits = jax.device_get(fit(effects, cases, reviews, counts, levels, experts, hyperprior))
    models = (take(fits, number) for number in range(len(counts)))
    whole, *refits = ((dataclasses.replace(shared, effects=effects), own) for shared, own in models)
    return SkillFit(whole, logits, refits)


def padded_count(cases: int, reviews: int) -> int:
    """Where few cases have two reviews, chance sets their number. Padded, all seeds share a program."""
    return reviews if reviews <= 1.25 * cases else cases


@jax.jit
def adapt(
    population: Population, expert_effects: ExpertEffects, cases: Cases, reviews: Reviews, count: Array
) -> ExpertEffects:
    """Experts' weights after further reviews, of which `count` masks the padding. The population stays."""
    columns = population.effects.columns_at_labels(cases)
    shared = take(_shared_logit(population, columns, cases.labels), reviews.case)
    correct = reviews.correct(cases.labels)
    return _condition(
        expert_effects, population.bonus, columns, cases.labels, reviews, shared, correct, count
    )


def forget(population: Population, expert_effects: ExpertEffects, kept: np.ndarray) -> ExpertEffects:
    """Experts' weights if each one's answers so far count for only the share `kept` [expert]."""
    prior = jax.device_get(population.newcomers(len(kept))).weights
    posterior, share = expert_effects.weights, kept.astype(np.float32)[:, None, None]
    variance = jax.tree.map(
        lambda old, first: 1 / (share / old + (1 - share) / first), posterior.variance, prior.variance
    )
    mean = jax.tree.map(
        lambda mean, old, new: share * mean / old * new, posterior.mean, posterior.variance, variance
    )
    return ExpertEffects(Gaussian(mean, variance), share[:, 0] * expert_effects.speciality)


@jax.jit
def assess(population: Population, expert_effects: ExpertEffects, assessments: Assessments) -> ExpertEffects:
    """Experts' weights after self-assessments, which count as answers to a typical case of each class."""
    experts, classes = assessments.weight.shape
    expert, label = jnp.divmod(jnp.arange(experts * classes), classes)
    constants = {
        name: jnp.zeros((classes, len(population.variance[name]))).at[:, 0].set(1) for name in _PER_EXPERT
    }
    reviews, typical = Reviews(label, expert, label), take(population.typical_logit, label)
    correct, count = assessments.accuracy.ravel(), assessments.weight.ravel()
    return _condition(
        expert_effects, population.bonus, constants, jnp.arange(classes), reviews, typical, correct, count
    )


@jax.jit
def skill_logits(
    population: Population, expert_effects: ExpertEffects, cases: Cases, experts: Array, caution: float = 0.0
) -> Array:
    """G's logit as [case, expert, class], for `experts` [case or 1, expert].

    It is lowered by `caution` times the posterior variance of its shared part, so that a thin log promises
    less. An error in that part misleads for all experts at once, where those in their own parts average out.
    """
    columns = population.effects.columns(cases)

    def part(names: tuple[str, ...], weights: Columns, power: int, rows: Any) -> Array:
        """Block by block, since most are the same for every class."""
        terms = []
        for name in names:
            edges = np.cumsum([block.shape[2] for block in columns[name]])[:-1]
            for block, of_block in zip(columns[name], jnp.split(weights[name], edges, axis=-1), strict=True):
                terms.append((block[:, None] ** power * of_block[rows]).sum(axis=-1))
        return sum(terms)

    def effect(names: tuple[str, ...], weights: Gaussian, rows: Any) -> Gaussian:
        return Gaussian(part(names, weights.mean, 1, rows), part(names, weights.variance, 2, rows))

    shared, own = (
        effect(_SHARED, population.shared, ...),
        effect(_PER_EXPERT, expert_effects.weights, experts),
    )
    bonus = take(bonus_logit(population.bonus, expert_effects.speciality), experts)
    logit = shared + own + bonus + Gaussian(0, _hidden_variance(population))
    return logit.shrinkage * (logit.mean - caution * shared.variance)


@jax.jit
def p_expert(
    population: Population, expert_effects: ExpertEffects, cases: Cases, experts: Array, caution: float = 0.0
) -> Array:
    """P(the expert is right) [case, expert] where the label is unknown."""
    by_label = jax.nn.sigmoid(skill_logits(population, expert_effects, cases, experts, caution))
    return (by_label * jnp.exp(cases.log_probs)[:, None]).sum(axis=-1)


@jax.jit
def skill_at_labels(
    population: Population, expert_effects: ExpertEffects, columns: Columns, labels: Array, expert: int
) -> Array:
    """One expert's G [case], from the effects' columns at the labels."""
    reviews = Reviews(jnp.arange(len(labels)), expert, None)
    return _logit_at_labels(population, expert_effects, columns, labels, reviews).probability


def _logit_at_labels(
    population: Population, expert_effects: ExpertEffects, columns: Columns, labels: Array, reviews: Reviews
) -> Gaussian:
    """[review]."""
    linear = functools.partial(_expert_part, columns=columns, labels=labels, reviews=reviews)
    logit = Gaussian(linear(expert_effects.weights.mean, 1), linear(expert_effects.weights.variance, 2))
    bonus = bonus_logit(population.bonus, expert_effects.speciality)
    cells = _cells(labels, reviews, expert_effects.speciality.shape[1])
    return take(_shared_logit(population, columns, labels), reviews.case) + logit + _at_cells(bonus, cells)


def _shared_part(weights: Columns, power: int, columns: Columns, labels: Array) -> Array:
    of_class = (columns["class"] ** power * weights["class"][labels]).sum(axis=-1)
    return (columns["all"] ** power * weights["all"][0]).sum(axis=-1) + of_class


def _expert_part(weights: Columns, power: int, columns: Columns, labels: Array, reviews: Reviews) -> Array:
    rows = {"expert": 0, "expert_class": labels[reviews.case]}
    return sum(
        (columns[name][reviews.case] ** power * weights[name][reviews.expert, rows[name]]).sum(axis=-1)
        for name in _PER_EXPERT
    )


def _hidden_variance(population: Population) -> Array:
    return population.variance["case"] + population.variance.get("group", 0)


def _shared_logit(population: Population, columns: Columns, labels: Array) -> Gaussian:
    shared = population.shared
    variance = _shared_part(shared.variance, 2, columns, labels) + _hidden_variance(population)
    return Gaussian(_shared_part(shared.mean, 1, columns, labels), variance)


def _cells(labels: Array, reviews: Reviews, classes: int) -> Array:
    return reviews.expert * classes + labels[reviews.case]


def _at_cells(of_experts: Gaussian, cells: Array) -> Gaussian:
    return jax.tree.map(lambda values: values.ravel()[cells], of_experts)


def _without_class_constant(posterior: Gaussian, prior: Gaussian, linear: Linear) -> tuple[Gaussian, Array]:
    """The logits as if nothing had been learnt of each expert's constant in each class.

    Also that constant's posterior variance as a share of its prior variance, [expert, class].
    """
    name = "expert_class"
    mean = posterior.mean | {name: posterior.mean[name].at[..., 0].set(prior.mean[name][..., 0])}
    variance_ratio = (posterior.variance[name] / prior.variance[name])[..., 0]
    return Gaussian(linear(mean, 1), linear(posterior.variance, 2)), variance_ratio


def _with_bonus_moved(
    posterior: Gaussian, before: Gaussian, after: Gaussian, variance_ratio: Array
) -> Gaussian:
    """Each class's constant makes up for a change of its bonus, as far as the answers have fixed their sum.

    Otherwise a bonus that moves between an expert's two specialities would count twice in one of them.
    """
    name, change = "expert_class", (1 - variance_ratio) * (before.mean - after.mean)
    return Gaussian(posterior.mean | {name: posterior.mean[name].at[..., 0].add(change)}, posterior.variance)


def _condition(
    prior: ExpertEffects,
    bonus: Array,
    columns: Columns,
    labels: Array,
    reviews: Reviews,
    shared: Gaussian,
    correct: Array,
    count: Array,
) -> ExpertEffects:
    linear = functools.partial(_expert_part, columns=columns, labels=labels, reviews=reviews)
    cells = _cells(labels, reviews, prior.speciality.shape[1])
    # What is unknown of the case is integrated out, not inferred, so an answer says less about the expert.
    count = count * shared.shrinkage

    def step(_: int, posterior: ExpertEffects) -> ExpertEffects:
        before = bonus_logit(bonus, posterior.speciality)
        offset = shared + _at_cells(before, cells)
        weights = improve(posterior.weights, prior.weights, linear, offset, correct, count)
        other_logit, variance_ratio = _without_class_constant(weights, prior.weights, linear)
        evidence = bonus_evidence(bonus, shared + other_logit, correct, count, cells, variance_ratio)
        speciality = prior.speciality + evidence
        after = bonus_logit(bonus, speciality)
        return ExpertEffects(_with_bonus_moved(weights, before, after, variance_ratio), speciality)

    return jax.lax.fori_loop(0, _ADAPT_STEPS, step, prior)


def _fit(
    effects: Effects,
    cases: Cases,
    reviews: Reviews,
    counts: Array,
    levels: Columns,
    experts: int,
    hyperprior: Hyperprior,
) -> tuple[tuple[Population, ExpertEffects], Array]:
    """A model, without its `effects`, for each row of `counts` [fit, review]. Also the first one's logits."""
    labels, classes, columns = cases.labels, cases.classes, effects.columns_at_labels(cases)
    initial_variance, component = effects.initial_variances(cases, hyperprior)
    for name in levels:
        initial_variance[name], component[name] = np.full(1, _CASE_VARIANCE, np.float32), np.zeros(1)
    shapes = {"all": (1,), "class": (classes,), "expert": (experts, 1), "expert_class": (experts, classes)}
    shapes |= dict.fromkeys(levels, (len(labels),))
    zeros = {name: jnp.zeros((*shape, len(initial_variance[name]))) for name, shape in shapes.items()}

    def linear(weights: Columns, power: int) -> Array:
        of_levels = sum(weights[name][level, 0] for name, level in levels.items())
        of_cases = _shared_part(weights, power, columns, labels) + of_levels
        return of_cases[reviews.case] + _expert_part(weights, power, columns, labels, reviews)

    correct, cells = reviews.correct(labels), _cells(labels, reviews, classes)
    is_real = levels["case"] == jnp.arange(len(labels))  # the others are padding, and have no review

    def step(count: Array, number: int, state: Tree) -> Tree:
        posterior, variance, bonus, speciality = state
        prior, before = Gaussian(zeros, variance), bonus_logit(bonus, speciality)
        posterior = improve(posterior, prior, linear, _at_cells(before, cells), correct, count)
        other_logit, variance_ratio = _without_class_constant(posterior, prior, linear)
        updates_bonus = jnp.isin(number, jnp.array(_BONUS_STEPS))
        bonus = jax.lax.cond(
            updates_bonus,
            lambda: learn_bonus(other_logit, correct, count, cells, variance_ratio),
            lambda: bonus,
        )
        flat = jax.tree.map(lambda weights: weights.reshape(-1, weights.shape[-1]), posterior)
        learn = functools.partial(learn_variance, pseudo_count=hyperprior.pseudo_count)
        variance = jax.tree.map(learn, flat.mean, flat.variance, variance, initial_variance, component)
        speciality = bonus_evidence(bonus, other_logit, correct, count, cells, variance_ratio)
        posterior = _with_bonus_moved(posterior, before, bonus_logit(bonus, speciality), variance_ratio)
        return posterior, variance, bonus, speciality

    def fit(state: Tree, count_and_first_step: tuple[Array, Array]) -> tuple[Tree, Tree]:
        count, first_step = count_and_first_step
        state = jax.lax.fori_loop(first_step, _FIT_STEPS, functools.partial(step, count), state)
        posterior, variance, bonus, speciality = state

        def part(names: tuple[str, ...]) -> Gaussian:
            means = {name: posterior.mean[name] for name in names}
            return Gaussian(means, {name: posterior.variance[name] for name in names})

        by_class = variance["expert_class"].at[0].max(_NEWCOMER_CLASS_VARIANCE / max(experts, 8))
        variance = variance | {"expert_class": by_class}
        population = Population(cast(Effects, None), part(_SHARED), variance, Gaussian(None, None), bonus)
        typical = _typical_logit(_shared_logit(population, columns, labels), labels, classes, is_real)
        own = ExpertEffects(part(_PER_EXPERT), speciality)
        return state, (dataclasses.replace(population, typical_logit=typical), own)

    # From zero, the overall accuracy would first spread over all constants, and inflate their variances.
    overall = jax.scipy.special.logit((counts[0] @ correct + 1) / (counts[0].sum() + 2))
    start = Gaussian(zeros | {"all": zeros["all"].at[0, 0].set(overall)}, zeros)
    first_steps = np.where(np.arange(len(counts)), _FIT_STEPS - _REFIT_STEPS, 0)
    _, fits = jax.lax.scan(
        fit, (start, initial_variance, jnp.float32(0), jnp.zeros((experts, classes))), (counts, first_steps)
    )
    population, own = take(fits, 0)
    logit = _logit_at_labels(population, own, columns, labels, reviews)
    return fits, logit.shrinkage * logit.mean


def _typical_logit(logit: Gaussian, labels: Array, classes: int, is_real: Array) -> Gaussian:
    def mean_by_class(values: Array) -> Array:
        # The overall mean counts as one case, for a class that has none.
        totals = jnp.bincount(labels, is_real * values, length=classes) + values.mean(where=is_real)
        return totals / (jnp.bincount(labels, is_real * 1.0, length=classes) + 1)

    mean = mean_by_class(logit.mean)
    return Gaussian(mean, mean_by_class(logit.variance + (logit.mean - mean[labels]) ** 2))
