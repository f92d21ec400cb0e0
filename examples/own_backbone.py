"""A small network of your own on the blood cells: fine-tuned on the labels, then trained under `softmax`.

l2d run --config=examples/own_backbone.py --config.data_dir=DIR --workdir=runs/own_backbone
"""

from flax import linen as nn

import l2d_jax


class Small(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        for width in (16, 32, 64):
            x = nn.relu(nn.BatchNorm(not train, momentum=0.9)(nn.Conv(width, (3, 3), 2)(x)))
        return nn.Dropout(0.1)(x.mean(axis=(1, 2)), deterministic=not train)


def get_config():
    l2d_jax.register_backbone("small", Small(), mean=0.5, deviation=0.25)
    config = l2d_jax.base_config("population")
    config.update(dataset="bloodmnist", experts="variable", methods="softmax", seeds=0)
    config.encoder.name = config.deferral.backbone.name = "small"
    config.encoder.size = config.deferral.backbone.size = 28
    config.fine_tuning.enabled = True
    config.fine_tuning.optimizer.update(kind="adamw", learning_rate=3e-3, steps=1000)
    config.deferral.optimizer.learning_rate, config.deferral.batch_size = 3e-3, 128
    return config
