"""Table 1 and Figure 2 of Hemmer et al. 2023 on CIFAR-100, cut to fit two CPU cores.

  l2d run --config=limited_cifar100 --config.data_dir=DIR --workdir=runs/limited

Where this departs from the published set-up:
- A frozen ResNet-18 at 96 px under a trained hidden layer, for a fine-tuned EfficientNet-B1 at 224 px.
- One cached view of each kind for 10,240 training cases, for fresh views of all 40,000.
- 2,000 steps of FixMatch, 1,000 of Embedding-NN and 500 of CoMatch, for 51,200. CoMatch takes 192
  unlabelled cases a step, for 448, and so its queue holds 1,280 rows.
- A confidence threshold of 0.8, for 0.95, which few guesses reach in so few steps.
- The deferral methods are linear heads on the embedding, trained for 600 steps, for WideResNets.

docs/limited.md has the results, the time and the hardware.
"""

from ml_collections import ConfigDict

from l2d_jax import base_config


def get_config() -> ConfigDict:
    config = base_config("limited")
    config.target = "strength"
    config.predictors = tuple(name for name in config.predictors if name != "bayes")
    config.views.cases = 10_240
    config.predictor.embedding_nn.optimizer.steps = 1000
    config.predictor.embedding_fixmatch.optimizer.steps = 2000
    config.predictor.embedding_fixmatch.threshold = 0.8
    config.predictor.embedding_comatch.optimizer.steps = 500
    config.predictor.embedding_comatch.threshold = 0.8
    config.predictor.embedding_comatch.unlabelled_batch = 192
    config.predictor.embedding_comatch.projection_hidden = 64
    config.deferral.optimizer.steps = 600
    return config
