"""The surrogate losses of `l2d_jax.core` with cases on the last axis, as `register_loss` takes them.

Each is called as `loss(class_logits, defer_logits, labels, correct, observed)`, with any setting such as
`alpha` as a keyword, and returns one value a case:

    class_logits  [class, case]   g
    defer_logits  [expert, case]  g_j, one row for a single expert
    labels        [case]          y
    correct       [expert, case]  c_j: 1 where the expert is right, 0 where wrong, or a probability
    observed      [expert, case]  whether we know that answer

rho is the softmax over the class logits. An answer that is not observed counts as if that expert were not on
the panel for that case: it is never taken for a wrong answer.
"""

from l2d_jax.core import surrogates
from l2d_jax.core.surrogates import at_label as at_label
from l2d_jax.core.surrogates import binary_cross_entropy as binary_cross_entropy
from l2d_jax.core.surrogates import cross_entropy as cross_entropy
from l2d_jax.core.surrogates import log_rest as log_rest

softmax = surrogates.softmax_loss.cases_last
"""`core.softmax_loss` with cases last."""
picce = surrogates.picce_loss.cases_last
"""`core.picce_loss` with cases last."""
one_vs_all = surrogates.one_vs_all_loss.cases_last
"""`core.one_vs_all_loss` with cases last."""
asymmetric_softmax = surrogates.asymmetric_softmax_loss.cases_last
"""`core.asymmetric_softmax_loss` with cases last."""
realizable = surrogates.realizable_loss.cases_last
"""`core.realizable_loss` with cases last."""
mixture_of_experts = surrogates.mixture_of_experts_loss.cases_last
"""`core.mixture_of_experts_loss` with cases last."""
two_stage = surrogates.two_stage_loss.cases_last
"""`core.two_stage_loss` with cases last."""
error_model = surrogates.compare_confidence_loss.cases_last
"""`core.compare_confidence_loss` with cases last."""
