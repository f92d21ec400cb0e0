"""Hemmer et al. 2023 on chest X-rays with a real radiologist, for a GPU.

  l2d run --config=limited_nih --config.data_dir=DIR --workdir=runs/nih

The paper starts from a CheXpert-pretrained ResNet-18: give its file as encoder.name and each
backbone.name. docs/settings.md lists the files.
"""

from ml_collections import ConfigDict

from l2d_jax import load_config

CASES = 1_650  # about, for this reader


def get_config() -> ConfigDict:
    config = load_config("limited_cifar100_paper")
    config.dataset, config.experts, config.target = "nih", ("4295342357",), "answer"
    config.encoder.name = "resnet18"
    config.fine_tuning.optimizer.update(learning_rate=1e-3, schedule="constant", steps=200 * CASES // 128)
    for name in ("fixmatch", "comatch", "embedding_nn", "embedding_fixmatch", "embedding_comatch"):
        config.predictor[name].optimizer.steps = 25 * 512
    for backbone in (
        config.predictor.fixmatch.backbone,
        config.predictor.comatch.backbone,
        config.deferral.backbone,
    ):
        backbone.update(name="resnet18", size=224)
    config.deferral.update(error_backbone="", batch_size=128)
    config.deferral.optimizer.update(learning_rate=1e-3, steps=100 * CASES // 128)
    return config
