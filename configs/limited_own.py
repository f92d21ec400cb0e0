"""The limited-expert study on a folder of your own, with its real reviewers or with simulated experts.

  l2d run --config=limited_own --config.dataset=FOLDER --workdir=runs/own

docs/running.md describes the folder, and how the study adapts to what is in it.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("limited")
    config.dataset, config.experts = "", ("auto",)
    config.labels_per_class = (2, 6, 20, 50)
    config.predictors = ("bayes", "embedding_fixmatch", "embedding_svm", "class_rate", "constant_rate")
    config.artificial = ("hard", "soft")
    config.methods = ("softmax", "compare_confidence", "confidence")
    config.views.source = "features"  # a crop or a flip may change what an image shows
    config.embedding.width, config.embedding.optimizer.steps = 128, 1000
    config.predictor.embedding_nn.optimizer.steps = 1000
    for name, steps in (("embedding_fixmatch", 1000), ("embedding_comatch", 500)):
        config.predictor[name].optimizer.steps = steps
        config.predictor[name].update(threshold=0.8, alignment="labelled")
    config.pipeline.calibration = "matrix"  # the classifier of `l2d fit`
    config.deferral.train_classifier = False
    config.deferral.optimizer.update(steps=600, learning_rate=(3e-4, 3e-3))
    config.tune = ("deferral.optimizer.learning_rate",)
    return config
