"""The deferral methods by name, with their default settings."""

from l2d_jax.bayes.method import Bayes
from l2d_jax.deferral.method import AnyMethod
from l2d_jax.deferral.methods import surrogates
from l2d_jax.deferral.methods.confidence import Confidence, ConfidenceBest, PlugIn
from l2d_jax.deferral.methods.ifd import IFD
from l2d_jax.deferral.methods.pop import PopFinetune, PopQC, PopQI
from l2d_jax.deferral.methods.triage import Triage
from l2d_jax.registration import Registry

_BUILT_IN: dict[str, AnyMethod] = {
    "softmax": surrogates.Softmax(),
    "compare_confidence": surrogates.CompareConfidence(),
    "triage": Triage(),
    "picce": surrogates.PiCCE(),
    "one_vs_all": surrogates.OneVsAll(),
    "asymmetric_softmax": surrogates.AsymmetricSoftmax(),
    "realizable": surrogates.Realizable(),
    "mixture_of_experts": surrogates.MixtureOfExperts(),
    "two_stage": surrogates.TwoStage(),
    "confidence": Confidence(),
    "confidence_best": ConfidenceBest(),
    "plug_in": PlugIn(),
    "ifd": IFD(),
    "pop_qi": PopQI(),
    "pop_qc": PopQC(),
    "pop_finetune": PopFinetune(),
    "bayes": Bayes(),
}
METHODS = Registry("method", _BUILT_IN)
UNTRAINED = ("confidence_best", "plug_in", "confidence")  # the floors of a table of several experts
