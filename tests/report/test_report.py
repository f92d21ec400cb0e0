import re

import pandas as pd

from l2d_jax.report.content import cell
from l2d_jax.report.limited import limited_report
from l2d_jax.report.render import as_html, as_latex, as_markdown

ABOUT = {"config": {"data_dir": "<script>"}, "versions": {}, "hardware": {}}


def report(dataset="cifar100", target="strength", method="softmax"):
    rows = pd.DataFrame(
        {"expert": "H60", "labels_per_class": budget, "seed": seed, "target": target, "predictor": predictor}
        | {"selection": "random", "method": method, "f05": 0.8 + seed / 50, "system_accuracy": accuracy}
        | {"classifier_accuracy": 0.75, "expert_accuracy": 0.68}
        for seed in range(3)
        for predictor, budget, accuracy in [("embedding_fixmatch", 6, 0.81), ("complete", None, 0.9)]
    )
    return limited_report(rows.convert_dtypes(), dataset, [])


def test_a_cell_has_the_mean_the_deviation_and_the_count():
    assert cell(pd.Series([0.1, 0.2, 0.3, None])) == "20.0 ± 10.0 (3)"
    assert cell(pd.Series([0.1])) == "10.0 (1)" and cell(pd.Series([None])) == ""


def test_published_figures_stand_beside_ours_only_where_they_compare():
    expertise, team, summary = report().tables
    assert expertise.rows == [["H60", "embedding_fixmatch", "82.0 ± 2.0 (3)"], ["", "published", "84.1"]]
    assert [row[-1] for row in team.rows] == ["", "90.0 ± 0.0 (3)", "68.0 ± 0.0 (3)", "75.0 ± 0.0 (3)"]
    assert summary.rows[-1][-2:] == ["90.0 ± 0.0 (3)", "99.0"]
    assert len(report(target="answer").tables[0].rows) == 1
    assert "published" not in as_markdown(report(dataset="digits"))


def test_the_page_is_self_contained_and_text_stays_text():
    page = as_html(report(method="<i>"), ABOUT)
    assert [source[:18] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/svg+xml"]
    assert "<script>" not in page and "<i>" not in page and "&lt;i&gt;" in page


def test_latex_is_escaped():
    latex = as_latex(report())
    assert r"embedding\_fixmatch & 82.0 $\pm$ 2.0 (3) \\" in re.sub(" +", " ", latex)
    assert latex.count(r"\begin{tabular}") == 3
