import re

import numpy as np
import pandas as pd

from l2d_jax.report import rivals
from l2d_jax.report.content import Subject, cell
from l2d_jax.report.limited import limited_report
from l2d_jax.report.render import as_html, as_latex, as_markdown
from l2d_jax.studies.scores import luck_of, luck_of_mean

ABOUT = {"config": {"data_dir": "<script>"}, "versions": {}, "hardware": {}}
RUNS = [("embedding_fixmatch", "hard", "softmax", 0.81), ("complete", None, "softmax", 0.9)]


def report(dataset="cifar100", target="strength", expert="H60", runs=RUNS, selections=("random",)):
    rows = pd.DataFrame(
        {"expert": expert, "labels_per_class": kind and 6, "seed": seed, "target": target, "method": method}
        | {
            "predictor": predictor,
            "artificial": kind,
            "selection": selection,
            "f05": accuracy + (seed - 0.5) / 50,
        }
        | {"system_accuracy": accuracy, "classifier_accuracy": 0.75, "expert_accuracy": 0.68}
        for seed in range(3)
        for selection in selections
        for predictor, kind, method, accuracy in runs
    )
    return limited_report(rows.convert_dtypes(), Subject(dataset))


def test_a_cell_has_the_mean_the_deviation_and_the_count():
    assert cell(pd.Series([0.1, 0.2, 0.3, None])) == "20.0 ± 10.0 (3)"
    assert cell(pd.Series([0.1])) == "10.0 (1)" and cell(pd.Series([None])) == ""


def scores(values, seeds=(0, 1, 2), luck=0):
    details = [{"luck": {"score": luck}}] * len(values)
    return rivals.by_seed(pd.DataFrame({"seed": seeds, "score": values, "details": details}), "score")


def test_a_lead_is_paired_by_seed_with_students_interval():
    own, far, near = scores([0.51, 0.72, 0.93]), scores([0.1] * 3), scores([0.9, 0.7, 0.5], [2, 1, 0])
    # The differences are 1, 2 and 3 points, and t is 4.303 for two degrees of freedom.
    assert rivals.lead(own, [("far", far), ("near", near)]) == "+2.0 (-0.5 to +4.5) unclear, on near"
    assert rivals.lead(own[:1], [("near", near)]) == "+1.0, on near" and rivals.lead(own, []) == ""
    assert "behind" in rivals.lead(far, [("own", own)]) and "the same" in rivals.lead(own, [("own", own)])


def test_the_interval_covers_the_luck_of_the_test_cases_where_all_seeds_agree():
    random, blocks, covered = np.random.default_rng(0), np.arange(400) % rivals.BLOCKS, []
    for _ in range(300):
        gains = random.choice([-1, 0, 1], 400, p=[0.1, 0.75, 0.15])
        luck = luck_of_mean(gains, blocks)
        gain = rivals.estimate(scores([gains.mean()] * 3, luck=luck))
        covered.append(gain["low"] < 0.05 < gain["high"])
    assert 0.92 < np.mean(covered) < 0.98
    np.testing.assert_allclose(luck_of(lambda kept: gains[kept].mean(), blocks), luck, atol=2e-5)


def test_the_gain_of_ssl_is_given_over_each_baseline_beside_the_papers():
    f05 = {"embedding_fixmatch": 0.83, "embedding_comatch": 0.85, "embedding_svm": 0.8, "embedding_nn": 0.7}
    runs = [(name, "hard", "softmax", score - 0.01) for name, score in f05.items()]
    [table] = [table for table in report(runs=runs).tables if "SSL" in table.title]
    assert [text[:5] for text in table.rows[0][3:]] == ["+5.00", "+20.0", "+12.0"]
    assert table.rows[1][3:] == ["+2.97", "+5.94", "+4.44"]  # 84.035 over 81.61, 79.32 and their mean


def test_a_line_that_does_not_compete_has_no_say_in_the_axis():
    [plot] = report(runs=[*RUNS, ("always_correct", "hard", "softmax", 0.5)]).plots
    [axes] = plot.figure.axes
    assert axes.get_ylim()[0] > 80 and "always_correct at most 50" in axes.texts[0].get_text()


def test_soft_answers_are_no_rival_to_hard_ones_and_the_simplest_baseline_is_to_all():
    runs = [*RUNS, ("embedding_svm", "hard", "softmax", 0.79), ("bayes", "soft", "softmax", 0.89)]
    assert len(report(runs=runs).remarks) == 2
    runs += [("constant_rate", "soft", "confidence", 0.8), ("complete", None, "confidence", 0.85)]
    [leads] = [table for table in report(runs=runs).tables if "softmax: lead" in table.title]
    assert {row[3]: (row[4][:4], row[4][-2:]) for row in leads.rows} == {
        "embedding_fixmatch": ("+1.0", "#4"),
        "embedding_svm": ("-2.0", "#1"),
        "bayes": ("+9.0", "#4"),
        "constant_rate, by confidence": ("-9.0", "#3"),
    }


def test_published_figures_stand_beside_ours_only_where_they_compare():
    expertise, team, summary = report().tables
    assert expertise.rows == [
        ["H60", "hard", "embedding_fixmatch", "82.0 ± 2.0 (3)"],
        ["", "", "published", "84.1"],
    ]
    assert [row[-1] for row in team.rows] == ["", "90.0 ± 0.0 (3)", "68.0 ± 0.0 (3)", "75.0 ± 0.0 (3)"]
    assert summary.rows[-1][-2:] == ["90.0 ± 0.0 (3)", "99.0"]
    assert len(report(target="answer").tables[0].rows) == 1
    assert "published" not in as_markdown(report(dataset="digits"))


def test_the_page_is_self_contained_and_text_stays_text():
    hostile = report(expert="<i>|$\\x$")
    page = as_html(hostile, ABOUT)
    assert [source[:18] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/svg+xml"]
    assert "<script>" not in page and "<i>" not in page and "&lt;i&gt;" in page
    assert r"| \<i>\|" in as_markdown(hostile)


def test_the_legend_says_in_words_how_the_cases_were_chosen():
    [plot] = report(selections=("random", "suggested")).plots
    labels = [text.get_text() for text in plot.figure.legends[0].get_texts()]
    assert labels[:2] == ["embedding_fixmatch on random cases", "embedding_fixmatch on suggested cases"]


def test_latex_is_escaped():
    latex = as_latex(report())
    assert r"embedding\_fixmatch & 82.0 $\pm$ 2.0 (3) \\" in re.sub(" +", " ", latex)
    assert latex.count(r"\begin{tabular}") == 3


def test_a_method_keeps_its_table_and_plot_when_its_complete_run_has_diverged():
    without = report(runs=[RUNS[0], ("embedding_fixmatch", "soft", "triage", 0.7)])
    [team] = [table for table in without.tables if table.title == "Team accuracy with softmax"]
    assert team.rows[0][2:4] == ["embedding_fixmatch", "81.0 ± 0.0 (3)"]
    assert [panel.title for panel in without.plots[0].panels] == [
        "H60: softmax, hard answers",
        "H60: triage, soft answers",
    ]
