"""Measures of a team and of an expertise predictor, and the thresholds that maximise them.

If the first argument is a JAX array, or any argument is traced, these compute in JAX. Otherwise they compute
in NumPy's float64, and compile nothing. Cases with equal scores are treated alike, so the order of the
rows does not matter.
"""

from typing import Any, NamedTuple

from l2d_jax.core.arguments import check_shapes, namespace_of
from l2d_jax.core.arrays import Array


class BudgetCurve(NamedTuple):
    """Accuracies as 0, 1, ..., n cases are deferred. Its properties `aursac` and `aurdac` are the two areas.

    Attributes:
      system: [case + 1], S_0 to S_n, of the team on all cases.
      deferred: [case], D_1 to D_n, of the experts on the deferred cases.

    Examples:
      >>> import numpy as np
      >>> float(BudgetCurve(system=np.array([0.5, 1, 0.5]), deferred=np.array([1, 0.5])).aursac)
      0.75
    """

    system: Array
    deferred: Array

    @property
    def aursac(self) -> Array:
        return namespace_of(self.system).trapezoid(self.system) / self.deferred.shape[-1]

    @property
    def aurdac(self) -> Array:
        return self.deferred.mean(axis=-1)


def budget_curve(scores: Array, model_correct: Array, expert_correct: Array) -> BudgetCurve:
    """The accuracies as cases are deferred in order of their score, highest first.

        S_b = (sum_{i <= b} expert_correct_i + sum_{i > b} model_correct_i) / n
        D_b = sum_{i <= b} expert_correct_i / b

    Cases with equal scores count at their mean.

    Args:
      scores: [case], of the expert that each case would go to.
      model_correct: [case]: 1 where the model is right, 0 where wrong, or a probability.
      expert_correct: [case], the same for that expert.

    Returns:
      A `BudgetCurve`.

    Examples:
      >>> curve = budget_curve([2.0, 1], [0, 1], [1, 0])
      >>> curve.system.tolist(), curve.deferred.tolist()
      ([0.5, 1.0, 0.5], [1.0, 0.5])
    """
    check_shapes(
        scores=(scores, "case"),
        model_correct=(model_correct, "case"),
        expert_correct=(expert_correct, "case"),
    )
    xp = namespace_of(scores, model_correct, expert_correct)
    ranking = _rank(xp, scores)
    tie_start = xp.searchsorted(ranking.tie_stop, ranking.tie_stop)

    def mean_within_ties(correct: Array) -> Array:
        totals = _running_totals(xp, correct, ranking)
        return (totals[ranking.tie_stop] - totals[tie_start]) / (ranking.tie_stop - tie_start)

    model, expert = mean_within_ties(model_correct), mean_within_ties(expert_correct)
    cases = len(model)
    gained = _cumsum_from_zero(xp, expert - model)
    return BudgetCurve(model.mean() + gained / cases, expert.cumsum() / xp.arange(1, cases + 1))


def aursac(scores: Array, model_correct: Array, expert_correct: Array) -> Array:
    """The team's mean accuracy as the deferred share goes from 0 to 1: the area under `budget_curve`'s S.

        sum_{b = 1..n} (S_{b - 1} + S_b) / 2n

    Args:
      scores: [case], of the expert that each case would go to.
      model_correct: [case]: 1 where the model is right, 0 where wrong, or a probability.
      expert_correct: [case], the same for that expert.

    Returns:
      A scalar.

    Examples:
      >>> float(aursac([2.0, 1], [0, 1], [1, 0]))
      0.75
    """
    return budget_curve(scores, model_correct, expert_correct).aursac


def aurdac(scores: Array, model_correct: Array, expert_correct: Array) -> Array:
    """The experts' mean accuracy on the deferred cases over all budgets: the area under `budget_curve`'s D.

        sum_{b = 1..n} D_b / n

    Args:
      scores: [case], of the expert that each case would go to.
      model_correct: [case]. It does not change the result, and is here so that both areas are called alike.
      expert_correct: [case]: 1 where that expert is right, 0 where wrong, or a probability.

    Returns:
      A scalar.

    Examples:
      >>> float(aurdac([2.0, 1], [0, 1], [1, 0]))
      0.75
    """
    return budget_curve(scores, model_correct, expert_correct).aurdac


def fit_threshold(scores: Array, gains: Array) -> Array:
    """The threshold from which deferring gains most. Fit it on validation cases.

        argmax_t sum_i gains_i 1[scores_i >= t]

    This is where the best monotone calibration from scores to gains crosses zero. It lies midway between
    two scores, and defers the fewest cases if several do equally well.

    Args:
      scores: [case].
      gains: [case], from deferring each: `expert_correct - model_correct - cost`.

    Returns:
      A scalar: inf if no case should be deferred, and -inf if all with a finite score should.

    Examples:
      >>> float(fit_threshold([4.0, 3, 2, 1], [1, 1, -1, 0]))
      2.5
    """
    check_shapes(scores=(scores, "case"), gains=(gains, "case"))
    xp = namespace_of(scores, gains)
    ranking = _rank(xp, scores)
    candidates = xp.concatenate([xp.zeros(1, int), ranking.tie_stop])  # numbers of cases that split no tie
    totals = _running_totals(xp, gains, ranking)[candidates]
    rounding_error = xp.maximum(4 * xp.finfo(totals.dtype).eps * abs(totals).max(), 1e-9)
    deferred = candidates[(totals >= totals.max() - rounding_error).argmax()]

    infinity = xp.full(1, xp.inf)
    bounds = xp.concatenate([infinity, ranking.scores, -infinity])
    lowest_deferred, highest_kept = bounds[deferred], xp.where(deferred > 0, bounds[deferred + 1], xp.inf)
    midway = (lowest_deferred + highest_kept) / 2
    # Between two neighbouring floats, the middle may round down to the score that must not be deferred.
    rounded_down = (midway == highest_kept) & xp.isfinite(midway)
    return xp.where(rounded_down, lowest_deferred, midway)[()]


def f_beta(predicted: Array, actual: Array, beta: float = 0.5) -> Array:
    """The F score, with True as the positive class. It is 0 if neither array has a positive.

        (1 + beta^2) sum_i predicted_i actual_i / (beta^2 sum_i actual_i + sum_i predicted_i)

    Args:
      predicted: [case], booleans: whether the expert is predicted right.
      actual: [case], booleans or probabilities: whether they are.
      beta: how many times recall counts as much as precision.

    Returns:
      A scalar.

    Examples:
      >>> score = f_beta([True, False], [True, True])
      >>> round(float(score), 4)  # 1.25 / 1.5
      0.8333
    """
    check_shapes(predicted=(predicted, "case"), actual=(actual, "case"), beta=(beta, ""))
    xp = namespace_of(predicted, actual, beta)
    predicted, actual = xp.asarray(predicted, float), xp.asarray(actual, float)
    return _f_of_counts(xp, (predicted * actual).sum(), predicted.sum(), actual.sum(), beta)


def best_cut(p_correct: Array, beta: float = 0.5) -> Array:
    """The cut above which to predict True, for the best F score that calibrated probabilities expect.

        argmax_t f_beta(p_correct > t, p_correct)

    It lies midway between two of the probabilities, or between the lowest and 0.

    Args:
      p_correct: [case].
      beta: as in `f_beta`.

    Returns:
      A scalar.

    Examples:
      >>> round(float(best_cut([0.6, 0.9, 0.1, 0.8])), 4)
      0.7
    """
    check_shapes(p_correct=(p_correct, "case"), beta=(beta, ""))
    xp = namespace_of(p_correct, beta)
    descending = xp.sort(xp.asarray(p_correct, float))[::-1]
    predicted_positives = xp.arange(1, len(descending) + 1)
    expected_f = _f_of_counts(xp, descending.cumsum(), predicted_positives, descending.sum(), beta)
    last_positive = expected_f.argmax()
    return (descending[last_positive] + xp.append(descending, 0)[last_positive + 1]) / 2


def _f_of_counts(xp: Any, true_positives: Array, predicted: Array, actual: Array, beta: float) -> Array:
    denominator = beta**2 * actual + predicted
    return (1 + beta**2) * true_positives / xp.where(denominator > 0, denominator, 1)


class _Ranking(NamedTuple):
    """Cases from the highest score down. Each lies in a run of equal scores, which ends before `tie_stop`."""

    order: Array
    scores: Array
    tie_stop: Array


def _rank(xp: Any, scores: Array) -> _Ranking:
    negated = -xp.asarray(scores, float)
    order = xp.argsort(negated, stable=False)
    ascending = negated[order]
    return _Ranking(order, -ascending, xp.searchsorted(ascending, ascending, side="right"))


def _running_totals(xp: Any, values: Array, ranking: _Ranking) -> Array:
    """The sums over the first 0, 1, ..., n cases of the ranking."""
    return _cumsum_from_zero(xp, xp.asarray(values, float)[ranking.order])


def _cumsum_from_zero(xp: Any, values: Array) -> Array:
    return xp.concatenate([xp.zeros(1), values.cumsum()])
