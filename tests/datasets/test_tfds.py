"""On data that tensorflow-datasets itself prepares, with the fields of cifar10_h and cifar100_n."""

import io

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import l2d_jax
from l2d_jax.cli.main import main
from l2d_jax.datasets.tfds import load_tfds

CLASSES = tfds.features.ClassLabel(names=["w", "x", "y", "z"])
FIELDS = {
    "several": (
        {
            "annotator_ids": tfds.features.Sequence(tfds.features.Scalar(np.int32)),
            "human_labels": tfds.features.Sequence(CLASSES),
        },
        lambda n, split: {
            "annotator_ids": [7, 8] * (split == "test"),
            "human_labels": [n % 4, 0] * (split == "test"),
        },
    ),
    "one": (
        {
            "worker_id": np.int64,
            "noise_label": CLASSES,
            "coarse_label": tfds.features.ClassLabel(names=["a", "b"]),
        },
        lambda n, split: {
            "worker_id": 2**33 if split == "train" else -1,
            "noise_label": n % 4 if split == "train" else -1,
            "coarse_label": n % 2,
        },
    ),
}


def prepare(data_dir, dataset):
    features, fields = FIELDS[dataset]

    def examples(split):
        for n in range(20):
            Image.fromarray(np.full((4, 4, 3), n, np.uint8)).save(png := io.BytesIO(), "PNG")
            yield (
                n,
                {
                    "id": f"{split}_{n:02}",
                    "image": io.BytesIO(png.getvalue()),
                    "label": n % 4,
                    **fields(n, split),
                },
            )

    common = {"id": tfds.features.Text(), "image": tfds.features.Image(shape=(4, 4, 3)), "label": CLASSES}

    class Builder(tfds.core.GeneratorBasedBuilder):
        VERSION, name = tfds.core.Version("1.0.0"), dataset

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(common | features))

        def _split_generators(self, _):
            return {split: examples(split) for split in ("train", "test")}

        _generate_examples = examples

    Builder(data_dir=data_dir, file_format="array_record").download_and_prepare()


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        for name in FIELDS:
            prepare(folder, name)
    return folder


def test_images_keep_their_labels_and_a_coarse_label_is_the_class(data_dir):
    data = load_tfds("one", data_dir, 32)
    number = np.asarray(data.images)[:, 0, 0, 0]
    assert data.sizes == (16, 4, 20) and data.classes == ("a", "b") and list(number[20:]) == list(range(20))
    assert (data.labels == number % 2).all() and (data.subclasses == number % 4).all()
    with pytest.raises(l2d_jax.L2DError, match="has no other as array_record"):
        load_tfds("other", data_dir, 32)


def test_a_study_runs_on_it(data_dir, tmp_path):
    config = l2d_jax.load_config("quickstart")
    config.update(
        dataset="tfds:one", data_dir=data_dir, small=True, predictors="class_rate", methods="confidence"
    )
    assert list(l2d_jax.run(config, tmp_path)["predictor"]) == ["complete", "class_rate"]


@pytest.mark.parametrize(("name", "accuracies"), [("several", {"7": 1, "8": 0.25}), ("one", {str(2**33): 1})])
def test_annotators_fields_become_reviews(data_dir, tmp_path, name, accuracies):
    main(["export", f"--tfds={name}", f"--data_dir={data_dir}", f"--out={tmp_path}"])
    summary = l2d_jax.check(tmp_path / "cases.csv", tmp_path / "reviews.csv", images=tmp_path / "images")
    assert {row["expert"]: row["accuracy"]["value"] for row in summary["reviewers"]} == accuracies
    case = pd.read_csv(tmp_path / "cases.csv", index_col=0).loc["test_13"]
    assert case["label"] == "x" and Image.open(tmp_path / "images" / case["image"]).getpixel((0, 0))[0] == 13
