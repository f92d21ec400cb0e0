"""Every ```sh and ```python block of the README and the manual. docs/development.md says how each is tested.

A page's blocks go in order, in a fresh folder with a copy of examples/. A new page needs no registration,
and a kind of command that `Shell` does not know fails its page.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli import study
from l2d_jax.cli.commands import COMMANDS
from l2d_jax.cli.main import main
from l2d_jax.cli.names import built_in_configs
from tests.samples import ROOT, write_cifar100, write_imagenet16h, write_medmnist, write_nih

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# Other tests run these, so they are not run a second time here.
RUN_ELSEWHERE = (
    "l2d run --config=quickstart --workdir=runs/quickstart",  # cli/test_main.py
    "l2d run --config=examples/extend.py --config.method.gate.width=16,32 --config.tune=method.gate.width "
    "--workdir=runs/extend",  # test_extending.py
    "python examples/ifd_flax.py",  # core/test_examples.py
)


def commands_in(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def code_on(page):
    return [block for block in FENCE.findall(PAGES[page].read_text()) if block[0] in ("sh", "python")]


class Outcome(NamedTuple):
    """What a page's code left behind. `names` are those that its Python blocks defined."""

    page: str
    runs: Path
    printed: str
    names: dict


class Shell:
    """Runs a command in this process if it is cheap, and otherwise checks as much of it as is cheap."""

    def __init__(self, stand_ins, runs_every_study):
        self.stand_ins, self.runs_every_study = stand_ins, runs_every_study

    def run(self, words):
        match words:
            case [*_] if "&&" in words:
                self.run(words[: words.index("&&")])
                self.run(words[words.index("&&") + 1 :])
            case ["cd", folder]:
                os.chdir(folder)
            case ["l2d", "run", *flags] if shlex.join(words) in RUN_ELSEWHERE or self.is_costly(flags):
                self.dry_run(flags)
            case ["l2d", *arguments]:
                main(arguments)
            case ["sbatch", *launch] | [*launch] if launch[0].startswith("launch/"):
                script, config, workdir, *flags = launch
                subprocess.run(["bash", "-n", ROOT / script], check=True)
                self.dry_run([f"--config={config}", f"--workdir={workdir}", *flags])
            case ["make", *arguments]:
                subprocess.run(["make", "-n", *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
            case ["python", "-m", module, *arguments] if module.startswith("benchmarks."):
                check_benchmark(module, arguments)
            case ["python", script] if shlex.join(words) in RUN_ELSEWHERE:
                assert Path(script).is_file()
            case ["pip", "install", target]:
                check_installation(target)
            case ["python3", "-m", "venv", ".venv"] | ["source", ".venv/bin/activate"]:
                pass  # nothing of ours takes part in these
            case _:
                pytest.fail(f"Shell.run has no way to test: {shlex.join(words)}")

    def is_costly(self, flags):
        """DIR stands for a download, and every built-in config but the quickstart takes minutes."""
        is_long = any(f"--config={name}" in flags for name in built_in_configs() if name != "quickstart")
        return "--config.data_dir=DIR" in flags or (is_long and not self.runs_every_study)

    def dry_run(self, flags):
        """With stand-ins for the published data sets, so that nothing is downloaded."""
        is_dry = [] if "--dry_run" in flags else ["--dry_run"]
        flags = [re.sub(r"=DIR/\w+$", f"={self.stand_ins}/imagenet16h", flag) for flag in flags]  # any log
        main(["run", *flags, *is_dry, f"--config.data_dir={self.stand_ins}"])


def check_benchmark(module, arguments):
    """Its `main` takes either absl's `argv` or the operands themselves."""
    signature = inspect.signature(importlib.import_module(module).main)
    if "argv" in signature.parameters:
        subprocess.run([sys.executable, "-m", module, *arguments, "--only_check_args"], cwd=ROOT, check=True)
    else:
        assert not any(argument.startswith("--") for argument in arguments)
        signature.bind(*arguments)


def check_installation(target):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert target in [".", *(f".[{extra}]" for extra in project["optional-dependencies"])]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_cifar100(folder, train=1200), write_imagenet16h(folder), write_nih(folder)
    write_medmnist(folder / "bloodmnist.npz", 8, per_class=(800, 10, 20))  # the largest context
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if code_on(page)])
def test_the_commands_of_a_page(page, stand_ins, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(stand_ins / "nih/nih_labels.csv", tmp_path)
    shell = Shell(stand_ins, runs_every_study=page.startswith("tutorial"))
    names = {"__name__": __name__}
    for language, text in code_on(page):
        if language == "sh":
            for words in commands_in(text):
                shell.run(words)
        elif named := re.match(r"# (\w+\.py)\n", text):
            Path(named[1]).write_text(text)
        else:
            with contextlib.chdir(tmp_path):
                exec(text, names)
    outcome = Outcome(page, tmp_path / "runs", capsys.readouterr().out, names)
    for check in checks_of(page):
        check(outcome)


def routes_keep_to_the_rota(outcome):
    assert "Deferring helps" in outcome.printed
    loads = pd.read_csv(outcome.runs / "routes.csv")["expert"].value_counts()
    capacity = pd.read_csv(ROOT / "examples/rota.csv", index_col=0)["capacity"]
    assert loads.sum() and (loads <= capacity[loads.index]).all()


def a_new_reviewer_goes_from_suggestions_to_routes(outcome):
    first, second, routes = (
        pd.read_csv(outcome.runs / f"{name}.csv") for name in ("ask", "ask_next", "onboarded")
    )
    assert (len(first), len(second)) == (30, 15)
    assert not second["case"].isin(pd.read_csv(ROOT / "examples/new_reviews.csv")["case"]).any()
    assert (routes["expert"] == "reviewer_d").any() and "no_history" not in routes


def the_new_loss_beats_the_classifier(outcome):
    rows = pd.read_csv(outcome.runs / "focal/results.csv")
    rows = rows.query("method == 'focal' and predictor == 'complete'")
    means = rows.groupby("method.focal.gamma")[["system_accuracy", "classifier_accuracy", "coverage"]].mean()
    assert list(means.index) == [0, 2] and means["coverage"].nunique() == 2
    assert (means["system_accuracy"] > means["classifier_accuracy"] + 0.01).all()


def the_tutorial_gives_what_it_promises(outcome):
    for title in ("softmax method.softmax.alpha=0.5", "softmax method.softmax.alpha=1.0", "smoothed"):
        assert f"Team accuracy with {title}\n" in outcome.printed
    assert "Real answers used" in outcome.printed and list((outcome.runs / "paper/figures").glob("*.pdf"))
    assert set(pd.read_csv(outcome.runs / "own/results.csv")["expert"]) == {"reviewer_a"}
    rows = pd.read_csv(outcome.runs / "smoothed/results.csv").query("predictor == 'complete'")
    assert (rows["system_accuracy"] > rows["classifier_accuracy"] + 0.01).all()


def the_queue_goes_as_the_tutorial_shows(outcome):
    assert "Nothing looks suspicious" in outcome.printed
    asked = pd.read_csv(outcome.runs / "first_round.csv")[["case", "expert"]].dropna()
    assert len(asked) == len(asked.merge(pd.read_csv(ROOT / "examples/answers.csv"))) == 10
    excerpts = [text for _, text in FENCE.findall(PAGES[outcome.page].read_text()) if ",note" in text]
    for name, excerpt in zip(("second_round", "routes"), excerpts, strict=True):
        shown, real = (
            pd.read_csv(file, index_col=0) for file in (io.StringIO(excerpt), outcome.runs / f"{name}.csv")
        )
        pd.testing.assert_frame_equal(real.loc[shown.index, shown.columns], shown, check_dtype=False)


def the_loop_and_the_consensus_beat_the_classifier(outcome):
    assert int(re.search(r"answers, (\d+)% right", outcome.printed)[1]) > 85
    consensus = pd.read_csv(outcome.runs / "consensus.csv").merge(pd.read_csv(ROOT / "examples/cases.csv"))
    assert len(consensus) == 450 and (consensus["decision"] == consensus["label"]).mean() > 0.85


def the_routes_keep_to_the_budget_and_the_model_is_saved(outcome):
    assert 0 < outcome.names["routes"]["expert"].notna().mean() <= 0.2
    assert l2d_jax.load_model(outcome.runs / "model").experts == outcome.names["model"].experts


def the_web_service_answers_and_refuses(outcome):
    [start] = [text for _, text in code_on(outcome.page) if "serve_forever" in text]
    exec(start, names := outcome.names)
    with names["server"] as server:
        replies = []
        for body in json.dumps({"probabilities": names["ticket"]}), '{"probabilities": [1]}', "nonsense":
            connection = HTTPConnection("127.0.0.1", server.server_port)
            connection.request("POST", "/", body)
            replies.append((response := connection.getresponse(), json.load(response)))
        server.shutdown()
    assert [response.status for response, _ in replies] == [200, 400, 400]
    assert replies[0][1]["prediction"] == "billing" and "takes 3" in replies[1][1]["error"]


# What an example promises beyond that it runs, by a piece of its code. It is checked on whichever page.
PROMISES = {
    "--rota=rota.csv --out=../runs/routes.csv": routes_keep_to_the_rota,
    "runs/ask_next.csv": a_new_reviewer_goes_from_suggestions_to_routes,
    "runs/focal": the_new_loss_beats_the_classifier,
    "runs/smoothed": the_tutorial_gives_what_it_promises,
    "runs/second_round.csv": the_queue_goes_as_the_tutorial_shows,
    "runs/consensus.csv": the_loop_and_the_consensus_beat_the_classifier,
    'today.csv", budget=0.2)': the_routes_keep_to_the_budget_and_the_model_is_saved,
    "serve_forever": the_web_service_answers_and_refuses,
}


def checks_of(page):
    code = " ".join(" ".join(text for _, text in code_on(page)).replace("\\\n", " ").split())
    return [check for piece, check in PROMISES.items() if piece in code]


def test_the_manual_has_an_example_for_each_promise():
    assert {check for page in PAGES for check in checks_of(page)} == set(PROMISES.values())


@pytest.mark.parametrize("page", PAGES)
def test_commands_outside_sh_blocks_name_real_flags(page):
    """Those in a sentence or a synopsis have placeholders, and so cannot run."""
    text = PAGES[page].read_text()
    blocks = FENCE.findall(text)
    assert {language for language, _ in blocks} <= {"sh", "python", "pycon", "json", "csv", "text"}
    synopses = [line for language, lines in blocks if language == "text" for line in lines.splitlines()]
    known = {"run": study.FLAGS} | {name: about.flags | about.layout for name, about in COMMANDS.items()}
    for mention in [*re.findall(r"`([^`]+)`", FENCE.sub("", text)), *synopses]:
        if named := re.match(r"l2d ([a-z]+)\b", mention):
            assert set(re.findall(r"--(\w+)", mention)) <= {*known[named[1]], "help"}, mention
