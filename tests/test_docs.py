"""The manual's links, and a closer check of one of its examples. test_docs_commands.py runs them all."""

import re
import runpy

import l2d_jax
from tests.samples import ROOT, write_medmnist
from tests.test_docs_commands import PAGES, code_on


def test_the_new_loss_runs_in_the_other_study_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [code] = [text for page in PAGES for _, text in code_on(page) if text.startswith("# focal.py")]
    (tmp_path / "focal.py").write_text(code)
    l2d_jax.load_config("focal.py")
    write_medmnist(tmp_path / "bloodmnist.npz", 8)
    config = l2d_jax.base_config("population")
    config.data_dir, config.encoder.name, config.seeds, config.methods = ".", "pixels", 0, "focal"
    config.embedding.optimizer.steps = config.deferral.optimizer.steps = 20
    assert list(l2d_jax.run(config, "runs")["method"]) == ["focal"] * 4


def test_links_lead_somewhere_and_named_configs_exist():
    for page in PAGES.values():
        text = page.read_text()
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        for name in re.findall(r"--config=([a-z0-9_]+)\s", text):
            assert (ROOT / "configs" / f"{name}.py").exists(), f"{page.name} names {name}"


def test_the_built_manual_names_the_files_that_it_cannot_link_to():
    rewrite = runpy.run_path(str(ROOT / "docs/source_links.py"))["on_page_markdown"]
    page = "[the script](../a/b.py), [`a/b.py`](../a/b.py) and [files](files.md#ids)"
    assert rewrite(page) == "the script (`a/b.py`), `a/b.py` and [files](files.md#ids)"
