"""Small made-up data, in the layouts that the readers take."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import special

from l2d_jax.core.cases import Cases
from l2d_jax.training.checkpoints import Checkpoints

ROOT = Path(__file__).parent.parent


def slow_but(quick, names):
    """Parameters, of which only those in `quick` are in `make test`."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def patterned_images(random, kinds, shape):
    """Noisy images around one pattern for each kind."""
    patterns = np.random.default_rng(0).uniform(96, 160, (kinds.max() + 1, *shape))
    return (patterns[kinds] + random.normal(0, 60, (len(kinds), *shape))).clip(0, 255).astype(np.uint8)


def coloured_images(random, kinds, shape):
    """Noisy images, channel first, around one colour for each kind. Unlike a pattern, it survives a crop."""
    colours = 78 + 100 * np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1]])
    noise = random.normal(0, 60, (len(kinds), *shape))
    return (colours[kinds].repeat(shape[0] // 3, axis=1) + noise).clip(0, 255).astype(np.uint8)


def write_cifar100(data_dir, train=300, test=60, images=patterned_images):
    """3 classes of 2 subclasses each."""
    folder = data_dir / "cifar-100-binary"
    folder.mkdir(parents=True)
    (folder / "coarse_label_names.txt").write_text("a\nb\nc\n\n")
    random = np.random.default_rng(0)
    for name, count in (("train", train), ("test", test)):
        fine = np.arange(count) % 6
        pixels = images(random, fine, (3072,))
        np.column_stack([fine // 2, fine, pixels]).astype(np.uint8).tofile(folder / f"{name}.bin")
    return folder


def write_medmnist(path, classes, channels=(3,), per_class=(40, 10, 20), images=patterned_images):
    random, arrays = np.random.default_rng(0), {}
    for split, count in zip(("train", "val", "test"), per_class, strict=True):
        labels = random.permutation(np.repeat(np.arange(classes), count))
        arrays[f"{split}_images"] = images(random, labels, (6, 6, *channels))
        arrays[f"{split}_labels"] = labels[:, None].astype(np.uint8)
    np.savez(path, **arrays)
    return arrays


def write_imagenet16h(data_dir, images=90, people=8, skill=0.7):
    folder = data_dir / "imagenet16h"
    folder.mkdir(parents=True)
    random, classes = np.random.default_rng(0), np.array(["cat", "NA", "<b>$x$"])
    cases = pd.DataFrame(
        {"case": f"{image:03}_{noise}", "label": classes[image % 3], "group": f"{image:03}"}
        | {"split": "train" if image < 2 * images // 3 else "test", "noise": noise}
        for image in range(images)
        for noise in (80, 125)
    )
    logits = random.normal(size=(len(cases), 3)) + 1.5 * (cases["label"].to_numpy()[:, None] == classes)
    outputs = pd.DataFrame(special.softmax(logits, axis=1), columns=classes).assign(case=cases["case"])
    reviews = pd.DataFrame(
        {
            "case": case,
            "expert": f"{person:03}",
            "answer": label if random.random() < skill else random.choice(classes),
        }
        for case, label in zip(cases["case"], cases["label"], strict=True)
        for person in random.choice(people, 4, replace=False)
    )
    for name, table in {"cases": cases, "probabilities_vgg19": outputs, "reviews": reviews}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def write_nih(data_dir, images=120):
    """Bright images have the finding. The first reader errs on every fourth, and patients have three each."""
    folder, number = data_dir / "nih", np.arange(images)
    (folder / "images_001").mkdir(parents=True)
    names, label = [f"{n // 3:08}_{n % 3:03}.png" for n in number], number % 2
    for name, image in zip(names, patterned_images(np.random.default_rng(0), label, (20, 20)), strict=True):
        Image.fromarray(image).save(folder / "images_001" / name)
    cases = pd.DataFrame({"Patient ID": number // 3, "Image ID": names, "Airspace_Opacity_GT_Label": label})
    answers = {4295342357: np.where(label ^ (number % 4 == 0), "YES", "NO"), 4295194124: "HEDGE"}
    readings = (
        cases.assign(**{"Reader ID": reader, "Airspace opacity": given}) for reader, given in answers.items()
    )
    pd.concat(readings).to_csv(folder / "nih_labels.csv")
    about = {"Image Index": names, "Patient Age": [f"{n // 3 + 20:03}Y" for n in number]}
    about["Patient Gender"] = np.where(number // 3 % 2, "M", "F")
    pd.DataFrame(about)[::-1].to_csv(folder / "Data_Entry_2017.csv", index=False)
    return folder


def clustered_cases(random, count, classes=4, width=8, spread=1.0):
    """Gaussian classes, with their true posterior as the classifier."""
    labels = random.integers(classes, size=count).astype(np.int32)
    centres = 2 * np.eye(classes, width)
    features = centres[labels] + spread * random.standard_normal((count, width))
    log_probs = special.log_softmax(features @ centres.T / spread**2, axis=1)
    return Cases(features.astype(np.float32), log_probs.astype(np.float32), labels)


def assert_same(first, second, atol=0.0):
    assert jax.tree.structure(first) == jax.tree.structure(second)
    assert jax.tree.leaves(first)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol, rtol=0), first, second)


def stored_weights(workdir):
    """The last checkpoint of every run in a workdir, by stage and run."""

    class Everything:
        def __contains__(self, name):
            return True

    root = workdir / "checkpoints"
    stages = {path.parent.parent for path in root.rglob("_CHECKPOINT_METADATA")}
    return {
        f"{stage.relative_to(root)}: {name}": saved.leaves
        for stage in stages
        for name, saved in Checkpoints(stage).restore(Everything()).items()
    }


def python(*arguments, devices=1, **options):
    """Starts Python with so many virtual CPU devices, able to import these tests."""
    environment = os.environ | {
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(ROOT),
    }
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, text=True, **options)


def count_trainings(workdir):
    """Each start of a stage that takes a step opens a file of events, and logs its runs' losses there."""
    return sum(
        len(set(re.findall(rb"loss/[\w.-]+", path.read_bytes()))) for path in workdir.rglob("events.*")
    )
