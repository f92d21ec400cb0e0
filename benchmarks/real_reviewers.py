"""The table of results on real reviewers, with its baselines: python -m benchmarks.real_reviewers DIR

DIR holds a folder for each log, as docs/real-reviewers.md lists them. A log that is missing is passed over.
"""

import logging
import sys
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import l2d_jax
from l2d_jax.report.content import interval


class Case(NamedTuple):
    log: str
    described: str
    folder: str
    inputs: dict[str, str]
    covariates: tuple[str, ...] = ()


_VGG = {"probabilities": "probabilities_vgg19.csv"}
CASES = (
    Case("ImageNet-16H", "VGG-19", "imagenet16h", _VGG),
    Case("ImageNet-16H", "VGG-19, `--covariates=noise`", "imagenet16h", _VGG, ("noise",)),
    Case("ImageNet-16H", "GoogLeNet", "imagenet16h", {"probabilities": "probabilities_googlenet.csv"}),
    Case("CIFAR-10H", "ResNet-110", "cifar10h", {"probabilities": "probabilities_resnet110.csv"}),
    Case("CIFAR-100N", "images", "cifar100", {"images": "images"}),
    Case("LabelMe", "VGG features", "labelme", {"features": "features.npz"}),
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


def with_reviewed_test_split(cases: pd.DataFrame, reviews: Path) -> pd.DataFrame:
    """Where only training cases have answers, every third of those is held out, and the rest is left out."""
    answers = pd.read_csv(reviews, dtype=str).set_index("case").dropna(how="all")
    if cases.loc[cases["split"] == "test", "case"].isin(answers.index).any():
        return cases
    reviewed = cases[cases["case"].isin(answers.index)].reset_index(drop=True)
    return reviewed.assign(split=["test" if row % 3 == 2 else "train" for row in reviewed.index])


def measure(case: Case, folder: Path) -> dict[str, str]:
    [reviews], [table] = folder.glob("reviews*"), folder.glob("cases*")
    cases = with_reviewed_test_split(pd.read_csv(table, dtype=str, keep_default_na=False), reviews)
    inputs: dict[str, Any] = {flag: folder / name for flag, name in case.inputs.items()}
    model = l2d_jax.fit(cases, reviews, covariates=case.covariates, **inputs)
    evaluation = l2d_jax.evaluate(model, cases, reviews, fee=0, **inputs)
    accuracy = {key: estimate["value"] for key, estimate in evaluation["accuracy"].items() if estimate}
    rival = evaluation["best_rival"]
    return {
        "log": case.log,
        "input": case.described,
        **{name: f"{100 * accuracy[key]:.1f}" if key in accuracy else "" for key, name in COLUMNS.items()},
        "chosen, less the best rival": f"{interval(evaluation['gain_over'][rival], '+')} on {COLUMNS[rival]}",
    }


def main(data: Path) -> None:
    logging.getLogger("l2d_jax").setLevel(logging.ERROR)
    rows = []
    for case in CASES:
        if missing := [name for name in case.inputs.values() if not (data / case.folder / name).exists()]:
            print(f"Passed over {case.log}: there is no {data / case.folder / missing[0]}.", file=sys.stderr)
        else:
            rows.append(measure(case, data / case.folder))
    if not rows:
        sys.exit(f"{data} holds none of the logs.")
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
