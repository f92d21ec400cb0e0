import collections
import gc
import json
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest

import l2d_jax
from tests.team.world import CLASSES, PAST, TODAY, make_world

ROWS = TODAY.probabilities.set_index("case").to_dict("index")
FIRST = next(iter(ROWS.values()))
ROTA = pd.DataFrame({"expert": ["a", "b"], "capacity": [30, 600], "cost": [0.01, 0.05]})
COSTS = pd.DataFrame({"label": "cat", "decision": ["dog", "émeu"], "cost": 4})


def assert_same(rows, table):
    found = pd.DataFrame(rows).astype(table.dtypes.to_dict())
    pd.testing.assert_frame_equal(found, table, atol=1e-4)


def test_without_available_it_gives_the_rows_of_the_commands_in_plain_values(model):
    flags = {"rota": ROTA.assign(capacity=600), "costs": COSTS}
    dispatcher, few = l2d_jax.Dispatcher(model, **flags), list(ROWS.items())[:50]
    for command, answers in (l2d_jax.route, None), (l2d_jax.decide, {}):
        rows = [dispatcher(row, case=case, answers=answers) for case, row in few]
        assert_same(rows, command(model, probabilities=TODAY.probabilities[:50], **flags))
        assert json.loads(json.dumps(rows)) == rows


def test_it_keeps_a_binding_budget_at_every_moment_and_spends_it_well(model):
    queue, dispatcher = make_world(7, 1000), l2d_jax.Dispatcher(model, budget=0.2)
    found = pd.DataFrame([dispatcher(row) for row in queue.posterior])
    deferred = found["expert"].notna()
    assert (deferred.cumsum() <= np.ceil(0.2 * np.arange(1, 1001))).all() and deferred.mean() > 0.18
    assert found["margin"][deferred].sum() > 0.9 * found["margin"].nlargest(200).sum()
    assert l2d_jax.Dispatcher(model, budget=0.2)([0.4, 0.3, 0.3])["expert"]


def test_audits_keep_their_room_in_the_budget_and_equals_share_the_work(model):
    dispatcher = l2d_jax.Dispatcher(model, budget=0.2, audit=0.05)
    audited = sum(dispatcher(row, case=case)["audit"] for case, row in ROWS.items())
    assert audited >= 0.9 * l2d_jax.route(model, probabilities=TODAY.probabilities, audit=0.05)["audit"].sum()
    dispatcher = l2d_jax.Dispatcher(model)
    chosen = [dispatcher([0.34, 0.33, 0.33], available=["x", "y"])["expert"] for _ in range(200)]
    assert 80 < chosen.count("x") == 200 - chosen.count("y") < 120


def test_threads_share_the_capacities_and_the_budget(model):
    dispatcher = l2d_jax.Dispatcher(model, rota=ROTA, budget=0.15)
    with ThreadPoolExecutor(8) as pool:
        loads = collections.Counter(
            row["expert"] for row in pool.map(dispatcher, ROWS.values()) if row["expert"]
        )
    assert dispatcher.counts == {"cases": 600, "deferred": loads.total(), "loads": loads}
    assert loads["a"] == 30 and 75 <= loads.total() <= 90
    dispatcher.new_shift(ROTA[:1])
    assert dispatcher.counts["loads"] == {}
    assert {dispatcher(row)["expert"] for row in ROWS.values()} == {"a", None}


def test_it_resumes_as_if_it_had_never_stopped(model, tmp_path):
    flags, rows = {"rota": ROTA, "budget": 0.2}, list(ROWS.values())
    dispatcher = l2d_jax.Dispatcher(model, **flags)
    for row in rows[:100]:
        dispatcher(row)
    dispatcher.save(tmp_path / "counts.json")
    resumed = l2d_jax.Dispatcher(model, resume=tmp_path / "counts.json", **flags)
    assert list(map(resumed, rows[100:])) == list(map(dispatcher, rows[100:]))
    assert resumed.counts == dispatcher.counts
    tighter = l2d_jax.Dispatcher(model, resume=tmp_path / "counts.json", budget=0.05)
    assert tighter.counts["cases"] == 0 and any(tighter(row)["expert"] for row in rows[:40])
    (tmp_path / "counts.json").write_text('{"format_version": 3}')
    with pytest.raises(l2d_jax.L2DError, match="this release"):
        l2d_jax.Dispatcher(model, resume=tmp_path / "counts.json")


def test_only_those_available_are_asked_and_a_stranger_gets_the_prior(model):
    dispatcher, unsure = l2d_jax.Dispatcher(model), [0.34, 0.33, 0.33]
    assert dispatcher(unsure, available=["b"])["expert"] == "b"
    assert dispatcher(unsure, available=[]) | {"expert": None, "margin": None} == dispatcher(
        unsure, available=[]
    )
    assert dispatcher(unsure, available=["zed"])["no_history"] == "zed"
    row = dispatcher(unsure, available=["zed"], answers={"zed": "cat", "a": "cat", "yan": "dog"})
    assert (row["expert"], row["note"], row["no_history"]) == (None, None, "yan, zed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs them here too"),
        ({"probabilities": {"cat": 0.5, "cow": 0.5}}, "must name each of"),
        ({"probabilities": [0.5, 0.5]}, "takes 3"),
        ({"probabilities": [2, 3, -1]}, "sum to 1"),
        ({"probabilities": [None, 0.5, 0.5]}, "missing"),
        ({"probabilities": FIRST, "features": [1.0]}, "without features"),
        ({"probabilities": FIRST, "answers": {"a": "cow"}}, "'cow' is not one of the classes"),
        ({"probabilities": FIRST, "available": [None]}, "has no name"),
        ({"probabilities": FIRST, "answers": {"zed": "cat", "Zed": "dog"}}, "a reviewer twice"),
        ({"probabilities": FIRST, "answers": ["cat"]}, "reviewer: class"),
    ],
)
def test_a_bad_call_is_refused_and_counts_for_nothing(model, arguments, message):
    dispatcher = l2d_jax.Dispatcher(model)
    with pytest.raises(l2d_jax.L2DError, match=message):
        dispatcher(**arguments)
    assert dispatcher.counts["cases"] == 0


def test_calls_leave_no_objects_behind(model):
    dispatcher, counts = l2d_jax.Dispatcher(model, budget=0.2), []
    for _ in range(2):
        for case, row in ROWS.items():
            dispatcher(row, case=case)
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 50


def test_new_batch_sizes_compile_nothing_new(caplog):
    model = l2d_jax.fit(PAST.cases, PAST.reviews, features=PAST.features)

    def compiled(sizes):
        caplog.clear()
        with jax.log_compiles():
            for size in sizes:
                l2d_jax.route(model, features=TODAY.features[:size])
                l2d_jax.decide(model, features=TODAY.features[:size])
        return [record.message for record in caplog.records if record.message.startswith("Compiling")]

    assert compiled([1, 10, 600])
    assert compiled([2, 3, 7, 33, 64, 100, 257, 599]) == []
    row = l2d_jax.Dispatcher(model)(features=TODAY.features.iloc[0, 1:].to_dict(), case="1-0000")
    assert_same([row], l2d_jax.route(model, features=TODAY.features[:1]))
    assert row["prediction"] in CLASSES
