"""The table of results on real reviewers, with its baselines: python -m benchmarks.real_reviewers DIR

DIR holds a folder for each log, as docs/real-reviewers.md lists them. A log that is missing is passed over.
"""

import logging
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import l2d_jax
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout
from l2d_jax.io.log import Log
from l2d_jax.report.intervals import Estimate
from l2d_jax.report.rivals import judged
from l2d_jax.team.image_features import ImageFeatures

SPLITS = 12


class Case(NamedTuple):
    log: str
    described: str
    folder: str
    inputs: dict[str, str]
    options: Mapping[str, Any] = {}  # of the fit


_VGG = {"probabilities": "probabilities_vgg19.csv"}
_RECORD = ("age", "juvenile_felonies", "priors", "charge", "sex")
CASES = (
    Case("ImageNet-16H", "VGG-19", "imagenet16h", _VGG),
    Case("ImageNet-16H", "VGG-19, `--covariates=noise`", "imagenet16h", _VGG, {"covariates": "noise"}),
    Case("ImageNet-16H", "GoogLeNet", "imagenet16h", {"probabilities": "probabilities_googlenet.csv"}),
    Case("CIFAR-10H", "ResNet-110", "cifar10h", {"probabilities": "probabilities_resnet110.csv"}),
    Case("CIFAR-100N", "images", "cifar100", {"images": "images"}),
    Case("CheXpert", "DRNet", "chexpert", {"probabilities": "probabilities_drnet.csv"}),
    Case("Screening", "MiniLM", "screening", {"probabilities": "probabilities_minilm.csv"}),
    Case("LabelMe", "VGG features", "labelme", {"features": "features.npz"}),
    Case("Language models", "Llama 3.2 3B", "llm_panel", {"probabilities": "predictions.csv"}),
    Case("Recidivism", "five columns", "recidivism", {}, {"feature_columns": _RECORD}),
)
COLUMNS = {
    "classifier_as_given": "as given",
    "model": "recalibrated",
    "reviewers": "reviewers",
    "confidence_threshold": "threshold",
    "threshold_best_reviewer": "threshold, best reviewer",
    "team_random_reviewer": "assigned",
    "team": "chosen",
}
RIVALS = list(COLUMNS)[:5]


def with_random_test_split(cases: pd.DataFrame, seed: int) -> pd.DataFrame:
    """A third of the groups is held out."""
    groups = pd.factorize(cases.get("group", cases["case"]))[0]
    is_test = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % 3 == 0
    return cases.assign(split=np.where(is_test, "test", "train"))


def encoded_once(cases: pd.DataFrame, reviews: Path, images: Path) -> pd.DataFrame:
    """The features that `fit` would make of the images. Each split has another order, and so no cache."""
    table = Log.read(cases, reviews, InputSources(images=images), Layout()).cases
    features = ImageFeatures.fit(images, table, None, None)(images, table)
    return pd.DataFrame(features).rename(columns=str).assign(case=list(table.table.ids))


def accuracies(case: Case, folder: Path) -> Iterator[dict[str, float]]:
    """For each split of the cases that have an answer."""
    [reviews], [table] = folder.glob("reviews*"), folder.glob("cases*")
    cases = pd.read_csv(table, dtype=str, keep_default_na=False)
    answered = pd.read_csv(reviews, dtype=str).set_index("case").dropna(how="all").index
    cases = cases[cases["case"].isin(answered)]
    inputs: dict[str, Any] = {flag: folder / name for flag, name in case.inputs.items()}
    if "images" in inputs:
        inputs = {"features": encoded_once(cases, reviews, inputs["images"])}
    for seed in range(SPLITS):
        split = with_random_test_split(cases, seed)
        model = l2d_jax.fit(split, reviews, **case.options, **inputs)
        evaluation = l2d_jax.evaluate(model, split, reviews, fee=0, **inputs)
        yield {key: estimate["value"] for key, estimate in evaluation["accuracy"].items() if estimate}


def corrected_mean(differences: pd.Series) -> Estimate:
    """Splits share their cases, so their spread is widened as Nadeau and Bengio (2003) do."""
    count, mean = len(differences), differences.mean()
    half_width = special.stdtrit(count - 1, 0.975) * differences.std() * (1 / count + 1 / 2) ** 0.5
    return Estimate(value=mean, low=mean - half_width, high=mean + half_width)


def measure(case: Case, folder: Path) -> dict[str, str]:
    splits = pd.DataFrame(accuracies(case, folder))
    means = splits.mean()
    rival = means.filter(RIVALS).idxmax()
    lead = judged(corrected_mean(splits["team"] - splits[rival]), digits=2)
    return {
        "log": case.log,
        "input": case.described,
        **{name: f"{100 * means[key]:.1f}" if key in means else "" for key, name in COLUMNS.items()},
        "chosen, less the best rival": f"{lead}, on {COLUMNS[rival]}",
    }


def main(data: Path) -> None:
    logging.getLogger("l2d_jax").setLevel(logging.ERROR)
    rows = []
    for case in CASES:
        folder = data / case.folder
        if missing := [path for name in ("", *case.inputs.values()) if not (path := folder / name).exists()]:
            print(f"Passed over {case.log}: there is no {missing[0]}.", file=sys.stderr)
        else:
            rows.append(measure(case, folder))
    if not rows:
        sys.exit(f"{data} holds none of the logs.")
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
