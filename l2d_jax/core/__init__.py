"""The papers' mathematics as pure functions of arrays, for your own models. It needs only JAX and chex.

Cases come first and classes last, as in Flax. A loss gives one value a case, with no reduction, and NaN where
the label is out of range. Every function runs under `jit` and `vmap`, and is differentiable in both modes
where its result is real. A wrong shape raises `ArrayError`. Logarithms are natural.
"""

from l2d_jax.core.answers import answer_worth, decision_risk, handover_cost, label_posterior
from l2d_jax.core.arguments import ArrayError
from l2d_jax.core.artificial import artificial_answers
from l2d_jax.core.ifd import Profile, ifd_loss, ifd_score, profile, role_state, self_assessed_prior
from l2d_jax.core.scores import BudgetCurve, aurdac, aursac, best_cut, budget_curve, f_beta, fit_threshold
from l2d_jax.core.ssl import (
    align_distribution,
    comatch_graph_loss,
    comatch_pseudo_labels,
    fixmatch_loss,
    pseudo_label_loss,
)
from l2d_jax.core.surrogates import (
    asymmetric_softmax_loss,
    asymmetric_softmax_score,
    compare_confidence_loss,
    compare_confidence_score,
    confidence_score,
    mixture_of_experts_loss,
    mixture_of_experts_score,
    one_vs_all_loss,
    one_vs_all_score,
    realizable_loss,
    realizable_score,
    softmax_loss,
    softmax_score,
    two_stage_loss,
    two_stage_score,
)
from l2d_jax.core.triage import triage_assignment, triage_expert_loss, triage_loss, triage_score

__all__ = [  # noqa: RUF022  (in the order of the reference)
    "softmax_loss",
    "softmax_score",
    "one_vs_all_loss",
    "one_vs_all_score",
    "asymmetric_softmax_loss",
    "asymmetric_softmax_score",
    "realizable_loss",
    "realizable_score",
    "mixture_of_experts_loss",
    "mixture_of_experts_score",
    "two_stage_loss",
    "two_stage_score",
    "compare_confidence_loss",
    "compare_confidence_score",
    "confidence_score",
    "triage_expert_loss",
    "triage_assignment",
    "triage_loss",
    "triage_score",
    "profile",
    "Profile",
    "self_assessed_prior",
    "role_state",
    "ifd_loss",
    "ifd_score",
    "fixmatch_loss",
    "pseudo_label_loss",
    "align_distribution",
    "comatch_pseudo_labels",
    "comatch_graph_loss",
    "artificial_answers",
    "label_posterior",
    "decision_risk",
    "handover_cost",
    "answer_worth",
    "budget_curve",
    "BudgetCurve",
    "aursac",
    "aurdac",
    "fit_threshold",
    "f_beta",
    "best_cut",
    "ArrayError",
]
