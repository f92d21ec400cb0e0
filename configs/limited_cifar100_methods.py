"""Every method for a single expert on CIFAR-100, each tuned on validation data over the same rates.

  l2d run --config=limited_cifar100_methods --config.data_dir=DIR --workdir=runs/limited_cifar100_methods

docs/limited.md has the results.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100")
    config.target, config.labels_per_class = "answer", (6,)
    config.predictors = ("embedding_fixmatch", "constant_rate")
    config.methods = (
        "softmax",
        "one_vs_all",
        "asymmetric_softmax",
        "realizable",
        "mixture_of_experts",
        "two_stage",
        "compare_confidence",
        "triage",
        "confidence",
    )
    config.deferral.optimizer.learning_rate = (3e-4, 1e-3)
    config.method.realizable.alpha = (0.5, 1.0)
    config.tune = ("deferral.optimizer.learning_rate", "method.realizable.alpha")
    return config
