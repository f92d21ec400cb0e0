"""The manual's links, and closer checks of some of its examples. test_docs_commands.py runs them all."""

import json
import re
import runpy
import shutil
from http.client import HTTPConnection

import l2d_jax
from l2d_jax.cli.main import main
from tests.samples import ROOT, write_medmnist
from tests.test_docs_commands import commands_in


def block(page, language, number=0):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[number]


def run_commands(script):
    for program, *arguments in commands_in(script):
        assert program == "l2d"
        main(arguments)


def test_the_new_loss_runs_in_the_other_study_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "focal.py").write_text(block("extending.md", "python"))
    l2d_jax.load_config("focal.py")
    write_medmnist(tmp_path / "bloodmnist.npz", 8)
    config = l2d_jax.base_config("population")
    config.data_dir, config.encoder.name, config.seeds, config.methods = ".", "pixels", 0, "focal"
    config.embedding.optimizer.steps = config.deferral.optimizer.steps = 20
    assert list(l2d_jax.run(config, "runs")["method"]) == ["focal"] * 4


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    exec(block("your-data.md", "python", -1), names := {})
    assert 0 < names["routes"]["expert"].notna().mean() <= 0.2
    assert l2d_jax.load_model("runs/model").experts == names["model"].experts


def test_the_web_service_answers_and_refuses_on_loopback(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    model = l2d_jax.fit(
        "examples/cases.csv", "examples/reviews.csv", probabilities="examples/probabilities.csv"
    )
    l2d_jax.save_model(model, "runs/model")
    exec(block("service.md", "python") + block("service.md", "python", 2), names := {})
    with names["server"] as server:
        replies = []
        for body in json.dumps({"probabilities": names["ticket"]}), '{"probabilities": [1]}', "nonsense":
            connection = HTTPConnection("127.0.0.1", server.server_port)
            connection.request("POST", "/", body)
            replies.append((response := connection.getresponse(), json.load(response)))
        server.shutdown()
    assert [response.status for response, _ in replies] == [200, 400, 400]
    assert replies[0][1]["prediction"] == "billing" and "takes 3" in replies[1][1]["error"]


def test_links_lead_somewhere_and_named_configs_exist():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = page.read_text()
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        for name in re.findall(r"--config=([a-z0-9_]+)\s", text):
            assert (ROOT / "configs" / f"{name}.py").exists(), f"{page.name} names {name}"


def test_the_built_manual_names_the_files_that_it_cannot_link_to():
    rewrite = runpy.run_path(str(ROOT / "docs/source_links.py"))["on_page_markdown"]
    page = "[the script](../a/b.py), [`a/b.py`](../a/b.py) and [files](files.md#ids)"
    assert rewrite(page) == "the script (`a/b.py`), `a/b.py` and [files](files.md#ids)"
