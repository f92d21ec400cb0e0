"""The report of the limited-expert study: the paper's Table 1 and Figure 2."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from l2d_jax.expertise.predictors.registry import COMPLETE
from l2d_jax.report import published, rivals
from l2d_jax.report.content import Panel, Plot, Report, Subject, Table, cell, series_names
from l2d_jax.report.panels import draw_aside, plot_of, styles
from l2d_jax.report.ssl_gain import SEMI_SUPERVISED, gain_table

CONSTANT, CONFIDENCE = "constant_rate", "confidence"
GAPS = {"gender_gap": "Gap between women and men", "age_gap": "Mean gap of five age bins to the whole"}
ALONE = {"expert alone": "expert_accuracy", "classifier alone": "classifier_accuracy"}


class _Line(NamedTuple):
    """One row of a table."""

    labels: list[str]
    first: dict[str, Any]  # of its runs
    scores: dict[int, pd.DataFrame]  # by budget, as `rivals.by_seed`. Complete answers have the budget 0

    def cells(self, budgets: list[int], show: Callable[[pd.Series], str] = cell) -> list[str]:
        return [show(self.scores[budget].mean(axis=1)) if budget in self.scores else "" for budget in budgets]


def limited_report(rows: pd.DataFrame, subject: Subject) -> Report:
    selection = ["selection"] if (rows["selection"] == "suggested").any() else []
    target = ["target"] if rows["target"].nunique() > 1 else []
    rows = rows.assign(
        expert_name=series_names(rows, "expert", target + subject.of_team),
        predictor_name=series_names(rows, "predictor", selection + subject.of_predictor),
        method_name=series_names(rows, "method", subject.of_method),
        is_ranked=list(map(subject.is_ranked, rows.to_dict("records"))),
        budget=rows["labels_per_class"].astype("Int64").fillna(0),
        artificial=rows["artificial"].astype(object).fillna(""),
        selection=rows["selection"].astype(object).fillna(""),
    )
    limited = rows[rows["predictor"] != COMPLETE]
    budgets, comparable = sorted(limited["budget"].unique()), subject.dataset == "cifar100"
    tables = list(_expertise(limited, budgets, comparable)) if budgets else []
    for method in rows["method_name"].unique():
        tables += _team(method, rows, budgets)
    tables += _methods(rows, budgets)
    tables += [_gap(title, column, rows, budgets) for column, title in GAPS.items() if column in rows]
    if "expert_labels_used" in rows:
        lines = _lines(rows, ["expert_name"], "expert_labels_used")
        body = [[*line.labels, *line.cells([*budgets, 0], _mean_count)] for line in lines]
        tables.append(Table("Real answers used", "", ["expert", *map(str, budgets), COMPLETE], body, 1))
    return Report(
        "Learning to defer with limited expert predictions",
        f"{subject.describe(list(rows['expert'].unique()))} Scores are in percent, and numbered columns are "
        f"expert labels per class. Predictors learn target={' or '.join(rows['target'].unique())}.",
        [*tables, *gain_table(rows, comparable), _bounds(rows, comparable)],
        [_accuracy_plot(rows, budgets)] if budgets else [],
        list(_remarks(limited)) if budgets else [],
    )


def _mean_count(counts: pd.Series) -> str:
    return f"{counts.mean():,.0f}"


def _remarks(rows: pd.DataFrame) -> Iterator[str]:
    kinds = rows[rows["predictor"] != CONSTANT].groupby("predictor")["artificial"].agg(frozenset)
    if kinds.nunique() > 1:
        yield (
            "Some predictors gave hard answers and others soft ones, which do not compare. Add "
            "--config.artificial=hard,soft."
        )
    if not _is_simplest(rows).any():
        yield f"The simplest baseline is missing: the predictor {CONSTANT}, with the method {CONFIDENCE}."


def _is_simplest(rows: pd.DataFrame) -> pd.Series:
    """A threshold on the classifier's confidence, from the expert's overall accuracy alone."""
    return (rows["method"] == CONFIDENCE) & (rows["predictor"] == CONSTANT)


def _lines(rows: pd.DataFrame, labels: list[str], score: str) -> list[_Line]:
    """In the order in which each label first occurs."""
    order = [pd.Series(pd.factorize(rows[label])[0], rows.index) for label in labels]
    return [
        _Line(
            list(runs.iloc[0][labels]),
            runs.iloc[0].to_dict(),
            {budget: rivals.by_seed(alike, score) for budget, alike in runs.groupby("budget")},
        )
        for _, runs in rows.groupby(order)
    ]


def _leads(
    title: str,
    rule: str,
    header: list[str],
    lines: list[_Line],
    budgets: list[int],
    is_rival: Callable[[dict[str, Any], dict[str, Any]], bool],
) -> Iterator[Table]:
    body = []
    for number, line in enumerate(lines, 1):
        others = [
            (f"#{place}", other.scores)
            for place, other in enumerate(lines, 1)
            if other is not line and is_rival(line.first, other.first)
        ]
        cells = [
            rivals.lead(line.scores[budget], [(name, of[budget]) for name, of in others if budget in of])
            if budget in line.scores and line.first["is_ranked"]
            else ""
            for budget in budgets
        ]
        body.append([str(number), *line.labels, *cells])
    if any(any(row[1 + len(header) :]) for row in body):
        columns = ["#", *header, *(str(budget or COMPLETE) for budget in budgets)]
        yield Table(
            f"{title}: lead on the best rival", f"{rivals.NOTE} {rule}", columns, body, 1 + len(header), False
        )


_LIKE_ANSWERS = f"Rivals have the same cases and the same kind of answers, but {CONSTANT} meets every kind."


def _has_like_answers(own: dict[str, Any], other: dict[str, Any]) -> bool:
    same_cases = all(own[column] == other[column] for column in ("expert_name", "selection"))
    has_constant = CONSTANT in (own["predictor"], other["predictor"])
    return same_cases and (own["artificial"] == other["artificial"] or has_constant)


def _expertise(rows: pd.DataFrame, budgets: list[int], comparable: bool) -> Iterator[Table]:
    lines, body = _lines(rows, ["expert_name", "artificial", "predictor_name"], "f05"), []
    for line in lines:
        body.append([*line.labels, *line.cells(budgets)])
        figures = published.TABLE_1.get((line.first["expert"], line.first["predictor"]))
        protocol = tuple(line.first[column] for column in ("target", "selection", "artificial"))
        if comparable and protocol == ("strength", "random", "hard") and figures:
            paper = dict(zip(published.LABELS_PER_CLASS, figures, strict=True))
            body.append(["", "", "published", *(f"{paper[b]:.1f}" if b in paper else "" for b in budgets)])
    note = (
        "How well the predictor tells, without the label, where the expert is right. Hard answers are cut at "
        "a half, and soft ones where the predictor's own probabilities expect the best score."
    )
    if len(body) > len(lines):
        note += " Published figures are from Table 1 of Hemmer et al. 2023, who fine-tune an EfficientNet-B1."
    title, header = "F0.5 of the expertise predictors", ["expert", "answers", "predictor"]
    yield Table(title, note, [*header, *map(str, budgets)], body, 3)
    yield from _leads(title, _LIKE_ANSWERS, header, lines, budgets, _has_like_answers)


def _with_simplest(method: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The runs of this method, and the simplest baseline's under a name of their own."""
    runs = rows[rows["method_name"] == method]
    if runs.empty or runs["method"].iloc[0] == CONFIDENCE:
        return runs
    simplest = rows[_is_simplest(rows)]
    for path in (column for column in rows if column.startswith("routing.")):  # such as a budget
        simplest = simplest[simplest[path].isin(runs[path])]
    names = simplest["predictor_name"].str.replace(CONSTANT, f"{CONSTANT}, by {CONFIDENCE}")
    return pd.concat([runs, simplest.assign(predictor_name=names)])


def _team(method: str, rows: pd.DataFrame, budgets: list[int]) -> Iterator[Table]:
    runs, blank, body = _with_simplest(method, rows), [""] * len(budgets), []
    is_complete = runs["predictor"] == COMPLETE
    lines = _lines(runs[~is_complete], ["expert_name", "artificial", "predictor_name"], "system_accuracy")
    for expert, of_expert in runs.groupby("expert_name", sort=False):
        body += [[*line.labels, *line.cells(budgets), ""] for line in lines if line.labels[0] == expert]
        complete = of_expert[of_expert["predictor"] == COMPLETE]
        for label, score in {COMPLETE: "system_accuracy", **ALONE}.items():
            body.append([expert, "", label, *blank, cell(complete[score])])
    title, header = f"Team accuracy with {method}", ["expert", "answers", "from"]
    yield Table(title, "", [*header, *map(str, budgets), "bound"], body, 3)
    yield from _leads(title, _LIKE_ANSWERS, header, lines, budgets, _has_like_answers)


def _methods(rows: pd.DataFrame, budgets: list[int]) -> Iterator[Table]:
    answers = ["expert_name", "artificial", "predictor_name"]
    shared = [*answers, *(column for column in rows if column.startswith("routing."))]
    return _leads(
        "Deferral methods",
        "Rivals are the other methods on the same answers.",
        ["expert", "answers", "from", "method"],
        _lines(rows, [*answers, "method_name"], "system_accuracy"),
        [*budgets, 0],
        lambda own, other: all(own[column] == other[column] for column in shared),
    )


def _gap(title: str, column: str, rows: pd.DataFrame, budgets: list[int]) -> Table:
    lines = _lines(rows, ["method_name", "artificial", "predictor_name"], column)
    header = ["method", "answers", "from", *map(str, budgets), COMPLETE]
    body = [[*line.labels, *line.cells([*budgets, 0])] for line in lines]
    return Table(title, "In points of team accuracy.", header, body, 3)


def _bounds(rows: pd.DataFrame, comparable: bool) -> Table:
    body = []
    for expert_name, runs in rows.groupby("expert_name", sort=False):
        expert, by_seed = runs["expert"].iloc[0], runs.groupby("seed")
        figures = [
            ("classifier alone", by_seed["classifier_accuracy"].mean(), published.CLASSIFIER_ALONE),
            ("expert alone", by_seed["expert_accuracy"].mean(), published.EXPERT_ALONE.get(expert)),
        ]
        softmax = runs[runs["method_name"] == "softmax"]  # these names match only where nothing is swept
        hard = softmax[softmax["artificial"] == "hard"]
        six_labels = hard[hard["predictor_name"].isin(SEMI_SUPERVISED) & (hard["budget"] == 6)]
        if len(six_labels):
            complete = softmax[softmax["predictor"] == COMPLETE]
            share = _accuracy_by_seed(six_labels) / _accuracy_by_seed(complete)
            label = "softmax with Embedding-SSL and 6 labels, as a share of complete"
            figures.append((label, share, published.SHARE_OF_COMPLETE.get(expert)))
        for label, ours, paper in figures:
            body.append([expert_name, label, cell(ours), f"{paper:.1f}" if paper else ""])
    header = ["expert", "figure", "ours", "published"]
    if not comparable:
        header, body = header[:-1], [line[:-1] for line in body]
    return Table("Summary", "", header, body, 2)


def _accuracy_by_seed(runs: pd.DataFrame) -> pd.Series:
    return runs.groupby("seed")["system_accuracy"].mean()


def _accuracy_plot(rows: pd.DataFrame, budgets: list[int]) -> Plot:
    """A row of panels for each expert and kind of answers, so that a panel compares like with like."""
    limited = rows[rows["predictor"] != COMPLETE]
    style = styles(limited["predictor_name"])
    kinds = limited.loc[limited["predictor"] != CONSTANT, "artificial"].unique()
    # Hard answers at a constant rate say only "always right", which makes a poor baseline.
    has_soft_constant = (limited.loc[limited["predictor"] == CONSTANT, "artificial"] == "soft").any()
    fixed_kinds = {COMPLETE: ""} | ({CONSTANT: "soft"} if has_soft_constant else {})

    def panel(title: str, runs: pd.DataFrame) -> Panel:
        return Panel(title, functools.partial(_draw, runs, budgets, style))

    panels = []
    for expert, of_expert in rows.groupby("expert_name", sort=False):
        for kind in kinds if len(kinds) else limited["artificial"].unique():
            shown = of_expert[of_expert["artificial"] == of_expert["predictor"].map(fixed_kinds).fillna(kind)]
            runs = {method: _with_simplest(method, shown) for method in shown["method_name"].unique()}
            if runs:  # unless all have diverged
                panels.append([panel(f"{expert}: {name}, {kind} answers", runs[name]) for name in runs])
    note = "Bands are one deviation over seeds. Of the two members alone, the better one is shown."
    return plot_of("Team accuracy against the label budget", note, panels)


def _in_plain_words(label: str) -> str:
    """For a legend, which a paper's reader sees without the columns of results.csv."""
    return re.sub(r" selection=(\w+)", r" on \1 cases", label)


def _draw(runs: pd.DataFrame, budgets: list[int], style: dict[str, dict[str, Any]], axes: Axes) -> None:
    is_complete = runs["predictor"] == COMPLETE
    for name, series in runs[~is_complete].groupby("predictor_name", sort=False):
        look = style.get(
            name, {"color": "black", "ls": (0, (3, 1, 1, 1)), "label": f"{CONFIDENCE} threshold"}
        )
        if name in style and series["predictor"].iloc[0] == CONSTANT:  # it may be of another kind
            look = look | {"label": f"{name}, {series['artificial'].iloc[0]}"}
        look = look | {"label": _in_plain_words(look["label"])}
        by_budget = (100 * series["system_accuracy"].astype(float)).groupby(series["budget"])
        mean, deviation = by_budget.mean(), by_budget.std().fillna(0)
        if series["predictor"].iloc[0] == "always_correct":
            draw_aside(axes, list(mean.index), mean.to_numpy(), **look)
            continue
        axes.plot(list(mean.index), mean, **look)
        axes.fill_between(
            list(mean.index), mean - deviation, mean + deviation, color=look["color"], alpha=0.12, lw=0
        )
    if is_complete.any():
        bound = 100 * runs.loc[is_complete, "system_accuracy"].mean()
        axes.axhline(bound, c="black", ls="--", label="complete answers")
    alone = {label: 100 * runs[score].mean() for label, score in ALONE.items()}
    better = max(alone, key=lambda label: alone[label])
    look = {"c": "grey", "ls": ":" if better == "expert alone" else "-.", "label": better}
    draw_aside(axes, [0, 1], [alone[better]] * 2, transform=axes.get_yaxis_transform(), **look)
    axes.set(xscale="log", xlabel="expert labels per class", ylabel="team accuracy, %")
    axes.set_xticks(budgets, list(map(str, budgets)))
    axes.minorticks_off()
