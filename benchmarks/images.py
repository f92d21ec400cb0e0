"""What the benchmarks on images share: made-up images, and convolutions in PyTorch's fastest layout."""

import jax
import numpy as np
import torch
from torch.nn import functional

from benchmarks.work import Setting, Work
from l2d_jax.networks.intake import Intake


class ImageWork(Work):
    """Images start on the host as bytes, at the network's size, and are not augmented."""

    unit = "images"
    side: int

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.images = self.random.integers(256, size=(1024, self.side, self.side, 3), dtype=np.uint8)
        self.mean, self.deviation = setting.tensors(list(np.array(Intake()[:2], np.float32)))

    def on_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self.setting.device == "cpu" else tensor.pin_memory().cuda(non_blocking=True)

    def normalised(self, images: torch.Tensor) -> torch.Tensor:
        return ((images / 255 - self.mean) / self.deviation).permute(0, 3, 1, 2)

    def weights(self, variables, trained: bool = False):
        def laid_out(weight: torch.Tensor) -> torch.Tensor:
            if weight.ndim == 4:
                weight = weight.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
            return torch.nn.Parameter(weight, trained)

        return jax.tree.map(laid_out, self.setting.tensors(variables))


def convolve(layer, x, stride=1):
    return functional.conv2d(x, layer["kernel"], layer.get("bias"), stride, layer["kernel"].shape[-1] // 2)
