"""A case that waits for capacity or budget never looks settled."""

import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.main import main
from tests.team.world import SKILL

# Any reviewer would help on the first case, and none on the second.
QUEUE = pd.DataFrame({"case": ["unsure", "sure"], "cat": [0.34, 1], "dog": [0.33, 0], "émeu": [0.33, 0]})
NO_ROOM = pd.DataFrame({"expert": list(SKILL), "capacity": 0})


@pytest.mark.parametrize(("command", "answers"), [(l2d_jax.route, None), (l2d_jax.decide, {})])
@pytest.mark.parametrize(
    ("limits", "available"),
    [
        ({"rota": NO_ROOM}, None),
        ({"rota": NO_ROOM[:0]}, None),
        ({"rota": NO_ROOM.assign(capacity=[0, 9, 9])}, "a"),
        ({"rota": NO_ROOM[1:].assign(capacity=9)}, "a"),
        ({"budget": 0}, None),
    ],
)
def test_only_the_case_that_waits_has_a_note(model, command, answers, limits, available):
    pairs = available and QUEUE[["case"]].assign(expert=available)
    table = command(model, probabilities=QUEUE, available=pairs, **limits)
    assert table["expert"].isna().all() and table["note"].notna().tolist() == [True, False]
    dispatcher = l2d_jax.Dispatcher(model, **limits)
    rows = [dispatcher(row, answers=answers, available=available) for row in QUEUE.to_numpy()[:, 1:]]
    assert [(row["expert"], row["note"]) for row in rows] == [(None, table["note"][0]), (None, None)]


@pytest.mark.parametrize("answers", [None, {}])
@pytest.mark.parametrize("limit", [{"rota": NO_ROOM.assign(capacity=[1, 0, 0])}, {"budget": 0.01}])
def test_a_dispatcher_that_runs_out_says_so(model, limit, answers):
    dispatcher = l2d_jax.Dispatcher(model, **limit)
    first, second = (dispatcher([0.34, 0.33, 0.33], answers=answers) for _ in range(2))
    assert first["expert"] and not first["note"] and second["note"] and not second["expert"]


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("route", "The model decides 1 of 2 cases, and 0 go to reviewers. Not settled: 1 more"),
        ("decide", "Settled 1 of 2 cases, and asked about 0. Not settled: 1 more"),
    ],
)
def test_the_closing_line_counts_those_that_wait(model, command, line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    l2d_jax.save_model(model, "model")
    QUEUE.to_csv("today.csv", index=False)
    NO_ROOM.to_csv("rota.csv", index=False)
    main([command, "--model=model", "--probabilities=today.csv", "--rota=rota.csv", "--out=out.csv"])
    assert line in capsys.readouterr().err and pd.read_csv("out.csv")["note"].count() == 1
