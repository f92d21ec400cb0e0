import numpy as np
import pandas as pd
import pytest
from scipy import stats

import l2d_jax
from l2d_jax.evaluation import curves, promises
from l2d_jax.evaluation.policies import POLICIES
from l2d_jax.evaluation.report import summarise
from l2d_jax.routing.promise import error_bound, fewest_cases, settings_passed
from tests.evaluation.running import COSTS, FULL, ROTA, evaluate, labelled_where, run
from tests.team.world import TODAY, make_world

LABELS = FULL.cases["label"]


@pytest.mark.parametrize("rota", [None, ROTA.assign(capacity=600)])
def test_the_setting_of_a_promise_gives_the_figures_promised(model, rota):
    evaluation = evaluate(model, target_error=0.32, rota=rota)
    point = evaluation["promise"]["route"]
    decided, reviews = run("route", model, rota=rota, **point["setting"])
    assert (point["error"], point["reviews"]) == pytest.approx(((decided != LABELS).mean(), reviews))
    assert point["error"] < point["error_bound"] <= 0.32
    assert 0 < point["reviews"] < evaluation["cost_curve"]["route"][0]["reviews"]


@pytest.mark.parametrize(
    "flags", [{}, {"target_error": 0.33}, {"costs": COSTS.assign(label="dog", cost=2.5)[1:]}]
)
def test_the_advised_command_keeps_the_recall_with_the_table_that_is_written(
    model, tmp_path, flags, monkeypatch
):
    monkeypatch.setattr(promises, "_FACTORS_A_DECADE", 2)
    evaluation = evaluate(model, target_recall="CAT:0.92", **flags)
    l2d_jax.write_report(evaluation, tmp_path)
    command, action = evaluation["advice"]["policy"], evaluation["advice"]["action"]
    point, file = evaluation["promise"][command], f"promised_costs_{command}.csv"
    typed = f"(l2d {command} --fee={point['setting']['fee']:g} --costs="
    assert f"{typed}DIR/{file}). Evaluating with --out=DIR writes that table" in action
    with_out = summarise(evaluation, tmp_path)
    assert with_out.splitlines()[0].endswith(f"{typed}{tmp_path / file}).") and "DIR" not in with_out
    decided, reviews = run(command, model, fee=point["setting"]["fee"], costs=tmp_path / file)
    found = (decided[LABELS == "cat"] == "cat").to_numpy()
    assert (point["recall"], point["error"], point["reviews"]) == pytest.approx(
        (found.mean(), (decided != LABELS).mean(), reviews)
    )
    assert f"<td>{100 * found.mean():.1f}</td>" in (tmp_path / "report.html").read_text().split("How sure")[0]
    exact = stats.binomtest(found.sum(), len(found), alternative="greater").proportion_ci().low
    assert point["recall_bound"] == pytest.approx(exact) and exact >= 0.92
    assert evaluation["queue"]["policies"][command]["classes"]["cat"]["recall_low"] < 0.92, (
        "so it took a change"
    )
    assert point["error_bound"] <= flags.get("target_error", 0.33), "it must not call every case a cat"
    if "costs" in flags:
        assert len(pd.read_csv(tmp_path / file).merge(flags["costs"])) == 1


def test_a_target_out_of_reach_is_not_promised_and_the_first_line_says_so(model):
    evaluation = evaluate(model, TODAY, target_error=0.02)
    assert evaluation["promise"]["route"] is evaluation["promise"]["decide"] is None
    assert sum("this log cannot promise" in sentence for sentence in evaluation["findings"]) == 2
    assert evaluation["advice"]["action"].startswith("This log cannot promise an error under 2%")


def test_a_recall_needs_enough_labelled_cases_of_its_class(model):
    evaluation = evaluate(model, cases=labelled_where(FULL, np.arange(600) < 120), target_recall="cat:0.95")
    assert evaluation["promise"]["decide"] is None and fewest_cases(0.05) == 59
    cats = (LABELS[:120] == "cat").sum()
    assert f"has {cats} labelled cases of that class, and even with no miss it takes 59" in str(evaluation)


@pytest.mark.parametrize(
    ("target", "cause"),
    [("cat", "a class and a share"), ("cat:95", "between 0 and 1"), ("cow:0.9", "'cow' is not")],
)
def test_a_bad_target_of_recall_is_refused(model, target, cause):
    with pytest.raises(l2d_jax.L2DError, match=cause):
        evaluate(model, target_recall=target)


def test_recall_has_an_interval_that_counts_a_group_once(model):
    def recall(cases):
        return evaluate(model, cases=cases)["queue"]["policies"]["classifier_as_given"]["classes"]["cat"]

    found = (FULL.posterior.argmax(axis=1) == 0)[LABELS == "cat"]
    alone = recall(FULL.cases)
    expected = stats.beta(1 + found.sum(), 1 + (~found).sum()).interval(0.95)
    assert (alone["recall_low"], alone["recall_high"]) == pytest.approx(expected)
    in_fours = recall(FULL.cases.assign(group=LABELS + (LABELS.groupby(LABELS).cumcount() // 4).astype(str)))
    assert in_fours["recall_high"] - in_fours["recall_low"] == pytest.approx(2 * np.ptp(expected), rel=0.05)


def test_over_several_logs_the_promised_recall_holds_on_new_cases(model, monkeypatch):
    monkeypatch.setattr(curves, "_FEES_A_DECADE", 0.1)
    monkeypatch.delitem(POLICIES, "decide")  # which takes nearly all the time
    future, recalls = make_world(50, 6000, answered=1), {}
    points = [
        evaluate(model, make_world(seed, answered=1), target_recall="cat:0.85")["promise"]["route"]
        for seed in range(60, 80)
    ]
    for point in points:
        if (key := str(setting := point["setting"])) not in recalls:
            costs = pd.DataFrame(setting["costs"]) if "costs" in setting else None
            decided, _ = run("route", model, future, fee=setting["fee"], costs=costs)
            recalls[key] = (decided[future.cases["label"] == "cat"] == "cat").mean()
    real = np.array([recalls[str(point["setting"])] for point in points])
    assert (real < 0.85).sum() <= 1 and real.mean() < 0.95


def test_the_bound_is_that_of_clopper_and_pearson_and_counts_a_group_once():
    assert error_bound(np.zeros(100), np.arange(100)) == pytest.approx(1 - 0.05 ** (1 / 100))
    assert error_bound(np.zeros(100), np.arange(100) // 4) == pytest.approx(1 - 0.05 ** (1 / 25))


@pytest.mark.parametrize(("sequences", "safe"), [(1, 10), (6, 2)])
def test_over_many_logs_a_promise_is_broken_in_at_most_one_in_twenty(sequences, safe):
    """The true error rises past the target along the settings, with many only just above it."""
    random, truth = np.random.default_rng(0), np.append(np.linspace(0.02, 0.05, safe), np.full(20, 0.101))

    def keeps(rate, confidence):
        return error_bound(random.random(400) < rate, np.arange(400), confidence) <= 0.1

    worst = np.array([max(settings_passed([truth] * sequences, keeps), default=0) for _ in range(1000)])
    assert (worst > 0.1).mean() <= 0.05 and (worst >= 0.05).mean() > 0.9
