"""The limited-expert study on a stand-in for CIFAR-100, with the first paper's predictors."""

from l2d_jax import base_config


def get_config():
    config = base_config("limited")
    config.encoder.name = "pixels"
    config.seeds = (0, 1)
    config.experts = ("H50",)
    config.labels_per_class = (4, 8)
    config.predictors = tuple(name for name in config.predictors if name not in ("bayes", "constant_rate"))
    config.methods = ("softmax", "compare_confidence", "triage")
    config.embedding.width, config.embedding.batch_size = 16, 32
    config.embedding.optimizer.steps = 100
    for name in ("embedding_fixmatch", "embedding_comatch", "embedding_nn"):
        config.predictor[name].optimizer.steps = 100
    for name in ("embedding_fixmatch", "embedding_comatch"):
        config.predictor[name].unlabelled_batch = 16
        config.predictor[name].threshold = 0.6
    config.deferral.optimizer.steps = 100
    config.deferral.optimizer.learning_rate = 0.02
    config.engine.log_steps = 20
    return config
