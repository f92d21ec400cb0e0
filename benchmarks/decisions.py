"""Loss against answers a case, for `decide` and its rivals: python -m benchmarks.decisions DIR

It needs the extra `peers`. DIR has a folder for each log, as docs/real-reviewers.md lists them. The plot goes
to build/decisions.svg.
"""

import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import l2d_jax
from l2d_jax.io.inputs import InputSources
from l2d_jax.report.panels import add_legend, grid, styles
from l2d_jax.team.queue import read_queue

LOGS = {  # the folder, the classifier, and the class whose miss costs 10
    "ImageNet-16H, VGG-19": ("imagenet16h", "vgg19", None),
    "ImageNet-16H, GoogLeNet": ("imagenet16h", "googlenet", None),
    "CIFAR-10H": ("cifar10h", "resnet110", None),
    "Screening, a miss costs 10": ("screening", "minilm", "include"),
}
CANDIDATES, SPENDS, PANEL_SIZES = 8, (0.25, 0.5, 1.0), (1, 2, 3, 5)
FEES = (10, 0.3, 0.15, 0.08, 0.04, 0.02, 0.01, 0.004, 0.001, 0)
Curve = list[tuple[float, float]]


class Trial:
    """A model of the training cases, and the test answers that may be asked for. Classes are numbers."""

    def __init__(self, folder: Path, classifier: str, dear: str | None) -> None:
        cases = pd.read_csv(folder / "cases.csv", dtype=str).set_index("case", drop=False)
        reviews = pd.read_csv(next(folder.glob("reviews.csv*")), dtype=str)[["case", "expert", "answer"]]
        self.input = {"probabilities": folder / f"probabilities_{classifier}.csv"}
        self.model = l2d_jax.fit(cases.reset_index(drop=True), reviews, **self.input)
        self.classes = pd.Index(self.model.classes)
        self.labels = pd.Series(self.classes.get_indexer(cases["label"]), cases.index)
        self.test = cases.index[cases["split"] == "test"]
        self.costs = 1 - np.eye(len(self.classes))
        self.costs[self.classes == dear] *= 10
        queue = read_queue(
            self.model, cases.index.to_frame(index=False), InputSources(**self.input), l2d_jax.Layout()
        )
        self.probs = pd.DataFrame(
            np.exp(self.model.predict(*queue).cases.log_probs, dtype=float), cases.index
        )
        reviews["number"] = self.classes.get_indexer(reviews["answer"])
        is_test = reviews["case"].isin(self.test)
        self.past = reviews[~is_test]
        self.hidden = reviews[is_test].sample(frac=1, random_state=0).groupby("case").head(CANDIDATES)

    def loss(self, decisions: np.ndarray) -> float:
        return 100 * self.costs[self.labels[self.test], decisions].mean()

    def flags(self, fee: float) -> dict:
        costs = pd.DataFrame(self.costs, self.classes.rename("label"), self.classes.rename("decision"))
        return self.input | {
            "cases": self.test.to_frame(index=False),
            "available": self.hidden[["case", "expert"]],
            "costs": costs.stack().rename("cost").reset_index(),
            "fee": fee,
        }


def by_decide(trial: Trial, fee: float) -> tuple[float, float]:
    shown = trial.hidden[:0]
    while True:
        decisions = l2d_jax.decide(trial.model, reviews=shown.drop(columns="number"), **trial.flags(fee))
        if decisions["expert"].isna().all():
            return len(shown) / len(trial.test), trial.loss(trial.classes.get_indexer(decisions["decision"]))
        shown = pd.concat([shown, decisions[["case", "expert"]].merge(trial.hidden)])


def by_route(trial: Trial, fee: float) -> tuple[float, float]:
    routes = l2d_jax.route(trial.model, **trial.flags(fee)).merge(trial.hidden, how="left")
    final = routes["answer"].fillna(routes["prediction"])
    return routes["expert"].notna().mean(), trial.loss(trial.classes.get_indexer(final))


def majority_vote(trial: Trial, asked: pd.DataFrame) -> pd.DataFrame:
    """The classifier casts one vote, which it splits by its probabilities."""
    votes = pd.crosstab(asked["case"], asked["number"]).reindex(columns=trial.probs.columns, fill_value=0)
    return votes + trial.probs.loc[votes.index]


def dawid_skene(trial: Trial, asked: pd.DataFrame) -> pd.DataFrame:
    """It learns from the past with its true labels. The classifier then replaces its prior."""
    from crowdkit.aggregation import DawidSkene

    log = pd.concat([trial.past, asked]).rename(
        columns={"case": "task", "expert": "worker", "number": "label"}
    )
    fitted = DawidSkene(n_iter=10).fit(
        log, true_labels=trial.labels[trial.past["case"].unique()].rename_axis("task")
    )
    cases = asked["case"].unique()
    return (fitted.probas_.loc[cases] / fitted.priors_)[trial.probs.columns] * trial.probs.loc[cases]


def crowdlab(trial: Trial, asked: pd.DataFrame) -> pd.DataFrame:
    """It takes no true labels, and gives one class with its chance, so the others share the rest."""
    from cleanlab.multiannotator import get_label_quality_multiannotator

    past = trial.past[trial.past["expert"].isin(asked["expert"])].sample(frac=1, random_state=0)
    wide = pd.concat([past.groupby("case").head(CANDIDATES), asked]).pivot(
        index="case", columns="expert", values="number"
    )
    found = get_label_quality_multiannotator(
        wide,
        trial.probs.loc[wide.index].to_numpy(),
        return_detailed_quality=False,
        return_annotator_stats=False,
        verbose=False,
    )["label_quality"].loc[asked["case"].unique()]
    chance, is_consensus = (
        found[["consensus_quality_score"]].to_numpy(),
        np.eye(len(trial.classes))[found["consensus_label"].astype(int)],
    )
    return pd.DataFrame(np.where(is_consensus, chance, (1 - chance) / (len(trial.classes) - 1)), found.index)


def by_peer(
    trial: Trial, aggregate: Callable[[Trial, pd.DataFrame], pd.DataFrame], spend: float
) -> tuple[float, float]:
    """The riskiest cases go to the reviewers with the best records, as many as is best in hindsight."""
    probs = trial.probs.loc[trial.test]
    errors = pd.Series(
        trial.costs[trial.labels[trial.past["case"]], trial.past["number"]], trial.past["expert"]
    )
    record = (errors.groupby("expert").sum() + 10 * errors.mean()) / (errors.groupby("expert").size() + 10)
    offered = trial.hidden.sort_values("expert", key=lambda names: names.map(record).fillna(errors.mean()))
    riskiest, losses = (probs @ trial.costs).min(axis=1).sort_values(ascending=False).index, []
    for size in PANEL_SIZES:
        asked = (
            offered[offered["case"].isin(riskiest[: int(spend * len(probs) / size)])]
            .groupby("case")
            .head(size)
        )
        weights = aggregate(trial, asked).combine_first(probs).loc[trial.test] if len(asked) else probs
        losses.append(trial.loss((weights.to_numpy() @ trial.costs).argmin(axis=1)))
    return spend, min(losses)


PEERS = {"majority vote": majority_vote, "Dawid-Skene": dawid_skene, "CROWDLAB": crowdlab}


def curves(trial: Trial) -> dict[str, Curve]:
    ours = {
        "decide": [by_decide(trial, fee) for fee in FEES[:-1]],
        "route": [by_route(trial, fee) for fee in FEES],
    }
    return ours | {
        name: [by_peer(trial, peer, spend) for spend in (0, *SPENDS)] for name, peer in PEERS.items()
    }


def main(data: Path) -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # the peers warn of their own use of pandas
    logs = {name: log for name, log in LOGS.items() if (data / log[0]).is_dir()}
    if not logs:
        sys.exit(f"{data} holds none of the logs.")
    (figure, axes), style, rows = grid(2, 2, share=False), styles(["decide", "route", *PEERS]), []
    for panel, (name, (folder, *about)) in zip(axes.flat, logs.items(), strict=False):
        found = {
            method: np.array(points).T for method, points in curves(Trial(data / folder, *about)).items()
        }
        for method, points in found.items():
            panel.plot(*points, **style[method])
        panel.set(title=name, xlabel="answers a case", ylabel="loss in 100 cases", xlim=(0, 1.05))
        rows += [
            {"log": name, "answers a case": spend}
            | {method: f"{np.interp(spend, *points):.2f}" for method, points in found.items()}
            for spend in SPENDS
        ]
    print(pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True))
    add_legend(figure)
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/decisions.svg", metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
