import pandas as pd
import pytest

from l2d_jax.cli.commands import COMMANDS
from l2d_jax.cli.main import main
from tests.team.world import PAST


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return PAST.write(tmp_path)


def refusal(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert "\n" not in stop.value.code
    return stop.value.code


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    main([command, "--help"])
    assert f"--{COMMANDS[command].required[0]}  " in capsys.readouterr().out


def test_flags_map_another_tools_columns(files, capsys):
    log = PAST.reviews.set_axis(["task", "worker", "label"], axis=1).replace({"cat": "CAT!"})
    log.to_csv("reviews.csv", index=False)
    main(
        [
            "check",
            *files,
            "--case_column=task",
            "--expert_column",
            "worker",
            "--answer_column=label",
            "--aliases=CAT!=cat",
        ]
    )
    assert f"{len(log):,} reviews by 3 reviewers" in capsys.readouterr().out


def test_a_failed_fit_leaves_the_old_model_whole(files, tmp_path):
    def route():
        main(["route", "--model=model", files[2], "--out=routes.csv"])
        return (tmp_path / "routes.csv").read_text()

    main(["fit", *files, "--model=model"])
    before = route()
    pd.concat([PAST.reviews, PAST.reviews.assign(answer="cat")]).to_csv("reviews.csv", index=False)
    assert "--conflicts" in refusal("fit", *files, "--model=model")
    assert "damage a model" in refusal("route", "--model=model", files[2], "--out=model/model.json")
    assert route() == before and len(before.splitlines()) == 601


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fitt"], "Choose from: run, check"),
        (["fit"], "needs --model"),
        (["fit", "--model=."], "holds no model"),
        (["check", "--budget=0.2"], "Unknown command line flag 'budget'"),
        (["check", "--cases=other.csv"], "Give --cases once"),
        (["check", "--conflicts=vote"], "error, first, last, drop"),
        (["impute", "--out=reviews.csv"], "would replace the file of --reviews"),
        (["impute", "--out=answers.npz"], "cannot be written"),
        (["fit", "--model=-"], "cannot be standard output"),
        (["onboard", "--model=m", "--out=./m"], "another folder"),
        (["evaluate", "--model=nowhere"], "nowhere holds no model"),
    ],
)
def test_a_mistake_gets_one_line(files, arguments, message):
    assert message in refusal(*arguments, *files)
