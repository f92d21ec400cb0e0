"""The deferral methods by name, with their default settings."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array

from l2d_jax.bayes.method import Bayes
from l2d_jax.deferral.method import AnyMethod
from l2d_jax.deferral.methods import surrogates
from l2d_jax.deferral.methods.confidence import Confidence
from l2d_jax.deferral.methods.ifd import IFD
from l2d_jax.deferral.methods.pop import PopFinetune, PopQC, PopQI
from l2d_jax.deferral.methods.registered import method_for, surrogate_for
from l2d_jax.deferral.methods.triage import Triage
from l2d_jax.registration import Registry

_BUILT_IN: dict[str, AnyMethod] = {
    "softmax": surrogates.Softmax(),
    "compare_confidence": surrogates.CompareConfidence(),
    "triage": Triage(),
    "one_vs_all": surrogates.OneVsAll(),
    "asymmetric_softmax": surrogates.AsymmetricSoftmax(),
    "realizable": surrogates.Realizable(),
    "mixture_of_experts": surrogates.MixtureOfExperts(),
    "two_stage": surrogates.TwoStage(),
    "confidence": Confidence(),
    "ifd": IFD(),
    "pop_qi": PopQI(),
    "pop_qc": PopQC(),
    "pop_finetune": PopFinetune(),
    "bayes": Bayes(),
}
METHODS = Registry("method", _BUILT_IN)


def register_loss(name: str, loss: surrogates.Loss, *, score: surrogates.Score | None = None) -> None:
    """Makes a loss a method that any study can name. Registering a name again replaces it.

    Args:
      name: letters, digits and underscores, and not the name of a built-in method.
      loss: `loss(class_logits, defer_logits, labels, correct, observed)` gives one value a case, as in
        `l2d_jax.losses`. Keyword-only arguments with numeric defaults become settings that can be swept.
      score: maps the class and deferral logits to scores [expert, case] that rank cases for deferral.
        By default, the deferral logit less the largest class logit.
    """
    METHODS.add(name, surrogate_for(name, loss, score))


def register_method(
    name: str,
    network: nn.Module | type[nn.Module],
    loss: Callable[..., Array],
    *,
    score: Callable[..., Array] | None = None,
    trains_classifier: bool = True,
) -> None:
    """Makes a Flax network and a loss a method for the studies and `fit`. Registering again replaces it.

    Each function takes the inputs that its parameters name, with cases first, so the losses and scores of
    `l2d_jax.core` serve as they are. docs/extending.md lists the inputs. The network's fields and the other
    parameters become settings, where their defaults are numbers, booleans or strings.

    Args:
      name: letters, digits and underscores, and not the name of a built-in method.
      network: a module or its class. From inputs such as `features`, `log_probs` and `num_experts`, it
        returns class logits [case, class] and deferral logits [case, expert]. If a function takes `profile`
        or a `context_` input, the method serves unseen experts, one at a time, and those logits are [case].
      loss: from `class_logits`, `defer_logits`, `labels`, `correct` and `observed`, gives one value a case.
      score: from the logits, gives scores that rank cases for deferral, in the deferral logits' shape. By
        default, the deferral logit less the largest class logit.
      trains_classifier: if false, the network returns only the deferral logits, and the classifier stays.
    """
    METHODS.add(name, method_for(name, network, loss, score, trains_classifier))
