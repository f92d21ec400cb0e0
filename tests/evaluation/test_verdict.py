"""The ways in which an evaluation could mislead, and what it says of the queue that will run."""

import numpy as np
import pytest

import l2d_jax
from l2d_jax.evaluation.policies import POLICIES, Entry
from l2d_jax.report.intervals import Verdict
from tests.evaluation.running import COSTS, FULL, ROTA, decided_by, evaluate, handed_over
from tests.team.world import CLASSES, TODAY, make_world

CROWD = make_world(8, skill=dict.fromkeys("abc", (0.7,) * 3), answered=1)


def voted(world):
    vote = world.reviews.groupby("case")["answer"].agg(lambda answers: answers.value_counts().idxmax())
    return world.cases.assign(label=vote.to_numpy())


def is_circular(warnings):
    return any("circular" in warning for warning in warnings)


def test_labels_from_the_reviewers_vote_are_called_circular_by_every_command(warnings):
    cases, given = voted(CROWD), {"probabilities": CROWD.probabilities}
    model = l2d_jax.fit(cases, CROWD.reviews, **given)
    assert is_circular(warnings) and is_circular(l2d_jax.check(cases, CROWD.reviews)["warnings"])
    today = make_world(9, skill=dict.fromkeys("abc", (0.7,) * 3), answered=1)
    flattered, honest = evaluate(model, today, cases=voted(today)), evaluate(model, today)
    assert is_circular(flattered["warnings"]) and "--against_others" in flattered["warnings"][-1]
    assert "Do not rely" in flattered["findings"][0] and "fitted on labels that" in honest["caveat"]
    others = evaluate(model, today, cases=voted(today), against_others=True)
    gains = [found["gain_over"]["model"]["value"] for found in (others, honest, flattered)]
    assert others["reference"] == "others" and max(gains[:2]) < gains[2] - 0.05


def test_labels_from_one_reviewer_are_circular_and_independent_ones_are_not():
    copied = CROWD.cases.assign(label=CROWD.reviews.query("expert == 'b'")["answer"].to_numpy())
    [warning] = l2d_jax.check(copied, CROWD.reviews)["warnings"]
    assert "circular" in warning and "'b'" in warning
    for seed in range(20):
        skill = {
            name: (np.random.default_rng(seed).uniform(0.6, 0.95),) * 3 for name in "abcde"[: 2 + seed % 4]
        }
        world = make_world(seed, 300, skill)
        assert not is_circular(l2d_jax.check(world.cases, world.reviews)["warnings"]), seed


def test_a_log_of_only_doubtful_cases_still_gives_the_whole_queues_accuracy(model):
    doubtful = FULL.cases["case"][FULL.posterior.max(axis=1) < 0.5]
    reviews = FULL.reviews[FULL.reviews["case"].isin(doubtful)]
    evaluation = evaluate(model, reviews=reviews)
    decided, _ = handed_over(model, available=reviews[["case", "expert"]], fee=0.02)
    accuracy = {name: estimate["value"] for name, estimate in evaluation["accuracy"].items()}
    assert accuracy["whole_queue"] == pytest.approx((decided == FULL.cases["label"]).mean())
    assert abs(accuracy["whole_queue"] - accuracy["team"]) > 0.02 and evaluation["cases"] == len(doubtful)
    assert evaluation["queue"]["policies"]["route"]["error"]["value"] == pytest.approx(
        1 - accuracy["whole_queue"]
    )


def test_the_best_past_reviewer_is_named_as_the_rival_where_that_is_all_there_is_to_it():
    skill = {"a": (0.6,) * 3, "star": (0.85,) * 3, "c": (0.6,) * 3}
    past, today = (make_world(seed, skill=skill, answered=1) for seed in (10, 11))
    model = l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities)
    evaluation, (_, routes) = evaluate(model, today, fee=0), handed_over(model, today)
    star = today.reviews.query("expert == 'star'")["answer"].to_numpy()
    by_rule = routes["prediction"].where(routes["p_model"] > model.best_reviewer_cut, star)
    accuracy = {name: estimate["value"] for name, estimate in evaluation["accuracy"].items()}
    assert accuracy["threshold_best_reviewer"] == pytest.approx((by_rule == today.cases["label"]).mean())
    assert evaluation["best_rival"] == evaluation["queue"]["best_rival"] == "threshold_best_reviewer"
    assert "The best simple rival is a threshold with the best past reviewer." in evaluation["findings"]
    assert "Deferring beats a threshold" not in " ".join(evaluation["findings"])
    parts = {name: part["value"] for name, part in evaluation["gain_from"].items()}
    assert sum(parts.values()) == pytest.approx(accuracy["team"] - accuracy["classifier_as_given"])
    assert max(parts, key=parts.get) == "choice_of_reviewer"


def test_the_queue_is_scored_as_route_and_decide_would_run_it(model, tmp_path):
    flags = {"costs": COSTS, "fee": 0.04}
    evaluation = evaluate(model, rota=ROTA, **flags)
    by_route, routes = handed_over(model, rota=ROTA, **flags)
    decisions, shown = decided_by(model, rota=ROTA, **flags)
    label = FULL.cases["label"]
    runs = {
        "route": (by_route, routes["expert"].dropna()),
        "decide": (decisions["decision"], shown["expert"]),
    }
    for command, (decided, asked) in runs.items():
        policy = evaluation["queue"]["policies"][command]
        cost = ((decided != label) * np.where(label == "cat", 6, 1)).mean()
        assert (policy["cost"]["value"], policy["reviews"]) == pytest.approx((cost, len(asked) / 600))
        assert policy["total"]["value"] == pytest.approx(cost + asked.map({"a": 0.01, "b": 0.04}).sum() / 600)
        for name in CLASSES:
            expected = (label[decided == name] == name).mean(), (decided[label == name] == name).mean()
            assert tuple(policy["classes"][name].values())[:2] == pytest.approx(expected)
    l2d_jax.write_report(evaluation, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.index("In every 100 cases") < page.index("What more reviews buy")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(0.01, 0.2, "BETTER"), (0, 0.2, "UNSURE"), (-0.2, 0.01, "UNSURE"), (0, 0, "NO_BETTER")],
)
def test_a_claim_needs_the_whole_interval_on_its_side(low, high, verdict):
    assert Verdict.of({"value": (low + high) / 2, "low": low, "high": high}).name == verdict


def test_a_random_reviewer_is_scored_by_the_mean_over_the_draw(model):
    queue = evaluate(model, TODAY, costs=COSTS, fee=0.04)["queue"]
    _, routes = handed_over(model, TODAY, costs=COSTS, budget=0)
    rows = routes[["case", "prediction"]].merge(TODAY.cases).merge(TODAY.reviews, how="left")
    is_wrong = rows["answer"].fillna(rows["prediction"]) != rows["label"]
    total = is_wrong * np.where(rows["label"] == "cat", 6, 1) + 0.04 * rows["answer"].notna()
    found = queue["policies"]["reviewers"]
    assert found["total"]["value"] == pytest.approx(total.groupby(rows["case"]).mean().mean())
    missed = is_wrong[rows["label"] == "cat"].groupby(rows["case"]).mean().mean()
    assert found["classes"]["cat"]["recall"] == pytest.approx(1 - missed)


def test_a_rival_is_one_entry_and_must_keep_the_budget_to_be_the_best(model, monkeypatch, tmp_path):
    def oracle(replay, _):
        return replay.outcome(replay.truth.argmax(axis=1))._replace(asked=replay.share)

    monkeypatch.setitem(POLICIES, "oracle", Entry("rival", "an oracle", oracle))
    evaluation = evaluate(model)
    assert evaluation["best_rival"] == "oracle" and evaluation["accuracy"]["oracle"]["value"] == 1
    l2d_jax.write_report(evaluation, tmp_path)
    assert "Deferring does not beat an oracle" in (tmp_path / "report.html").read_text()
    assert "an oracle" in (tmp_path / "tables.tex").read_text()
    assert evaluate(model, budget=0.5)["best_rival"] != "oracle"
