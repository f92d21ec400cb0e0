"""Team accuracy with an unseen reviewer against the answers known: python -m benchmarks.onboarding DIR

DIR holds ImageNet-16H's tables, as docs/settings.md lists them. The plot goes to build/onboarding.svg.
"""

import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import l2d_jax
from l2d_jax.report.panels import add_legend, grid, styles

METHODS, KNOWN, SEEDS = ("bayes", "ifd", "confidence"), (0, 5, 10, 20, 50, 100), 5


def accuracies(folder: Path, seed: int) -> Iterator[tuple[str, int, float]]:
    """Half of the people are fitted. Each of the others is then a case's only reviewer in turn."""
    cases, reviews = (pd.read_csv(folder / name, dtype=str) for name in ("cases.csv", "reviews.csv"))
    given = {"probabilities": folder / "probabilities_vgg19.csv"}
    people = np.random.default_rng(seed).permutation(sorted(set(reviews["expert"])))
    unseen = reviews["expert"].isin(people[::2])
    to_learn = reviews["case"].isin(cases.query("split != 'test'")["case"])
    offered = reviews[unseen & to_learn].sample(frac=1, random_state=seed).groupby("expert")
    for method in METHODS:
        model = fitted = l2d_jax.fit(cases, reviews[~unseen], method=method, **given)
        for known in KNOWN:
            if known and method == "confidence":  # it cannot onboard, so it is fitted again
                model = l2d_jax.fit(
                    cases, pd.concat([reviews[~unseen], offered.head(known)]), method=method, **given
                )
            elif known:
                model = l2d_jax.onboard(fitted, cases, offered.head(known), **given)
            evaluation = l2d_jax.evaluate(model, cases, reviews[unseen], fee=0, **given)
            yield method, known, 100 * evaluation["accuracy"]["team_random_reviewer"]["value"]


def main(folder: Path) -> None:
    logging.disable(logging.WARNING)
    rows = [row for seed in range(SEEDS) for row in accuracies(folder, seed)]
    scores = pd.DataFrame(rows, columns=["method", "known", "accuracy"]).groupby(["method", "known"])[
        "accuracy"
    ]
    mean, deviation = scores.mean(), scores.std()
    print(scores.agg(lambda runs: f"{runs.mean():.1f} ± {runs.std():.1f}").unstack().to_markdown())
    figure, [[panel]] = grid(1, 1)
    for method, style in styles(METHODS).items():
        panel.plot(KNOWN, mean[method], **style)
        low, high = mean[method] - deviation[method], mean[method] + deviation[method]
        panel.fill_between(KNOWN, low, high, color=style["color"], alpha=0.12, linewidth=0)
    panel.set(xlabel="answers known of the unseen reviewer", ylabel="team accuracy, %")
    add_legend(figure)
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/onboarding.svg", metadata={"Date": None})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
