"""A day without cases gives an empty table, and cases without their input are still refused."""

import numpy as np
import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.main import main
from tests.team.world import TODAY

NO_CASES, NO_INPUT = TODAY.cases[:0], TODAY.probabilities[:0]
ROTA = pd.DataFrame({"expert": ["a", "b"], "capacity": 3})
COMMANDS = pytest.mark.parametrize("command", [l2d_jax.route, l2d_jax.decide])


@COMMANDS
@pytest.mark.parametrize("audit", [0, 0.1])
def test_it_has_the_columns_and_types_of_any_other_day(model, command, audit):
    usual = command(model, probabilities=TODAY.probabilities, audit=audit)[:0]
    others = {"rota": ROTA, "available": TODAY.reviews[["case", "expert"]], "audit": audit}
    others |= {"reviews": TODAY.reviews} if command is l2d_jax.decide else {}
    for cases, probabilities in (
        *((None, empty) for empty in (NO_INPUT, pd.DataFrame(), np.zeros((0, 3)), [])),
        *((empty, TODAY.probabilities) for empty in (NO_CASES, pd.DataFrame(), [])),
        (NO_CASES, NO_INPUT),
    ):
        pd.testing.assert_frame_equal(command(model, cases, probabilities=probabilities, **others), usual)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "parquet", "xlsx"])
def test_from_each_kind_of_file(model, suffix, tmp_path):
    for role, table in {"cases": NO_CASES, "probabilities": NO_INPUT, "features": TODAY.features[:0]}.items():
        l2d_jax.write_table(table, path := tmp_path / f"{role}.{suffix}")
        routes = l2d_jax.route(model, **{role: path})
        assert routes.empty and "note" in routes
    l2d_jax.write_table(routes, tmp_path / f"routes.{suffix}")


def test_from_an_npz(model, tmp_path):
    np.savez(tmp_path / "today.npz", case=np.zeros(0, str), probabilities=np.zeros((0, 3)))
    assert l2d_jax.route(model, probabilities=tmp_path / "today.npz").empty


@pytest.mark.parametrize(
    ("command", "header"),
    [
        (["route"], "case,expert,prediction,p_model,p_expert,margin,note"),
        (["decide", "--reviews=reviews.csv"], "case,decision,p_decision,risk,answers,expert,margin,note"),
    ],
)
def test_a_command_replaces_yesterdays_table_by_a_header(
    model, command, header, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    l2d_jax.save_model(model, "model")
    tables = {"probabilities": NO_INPUT, "rota": ROTA, "available": TODAY.reviews[["case", "expert"]][:0]}
    for name, table in (tables | {"reviews": TODAY.reviews[:0], "out": TODAY.cases}).items():
        table.to_csv(f"{name}.csv", index=False)
    main([*command, "--model=model", *(f"--{name}={name}.csv" for name in [*tables, "out"])])
    assert (tmp_path / "out.csv").read_text() == header + "\n" and "0 of 0 cases" in capsys.readouterr().err


@COMMANDS
def test_cases_that_lack_their_input_are_no_empty_day(model, command, tmp_path):
    NO_INPUT.to_csv(tmp_path / "today.csv", index=False)
    for given in (
        {"cases": TODAY.cases, "probabilities": NO_INPUT},
        {"cases": TODAY.cases, "probabilities": tmp_path / "today.csv"},
        {"probabilities": TODAY.probabilities, "features": TODAY.features[:0]},
    ):
        with pytest.raises(l2d_jax.L2DError, match="no rows"):
            command(model, **given)
    (tmp_path / "today.csv").write_text("")  # as a failed export leaves it
    with pytest.raises(l2d_jax.L2DError, match="empty"):
        command(model, probabilities=tmp_path / "today.csv")
