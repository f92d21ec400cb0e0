import re
import runpy

import pytest

from tests.samples import ROOT

EXAMPLE, PAGE = ROOT / "examples/ifd_flax.py", (ROOT / "docs/core.md").read_text()


def test_ifd_in_a_flax_loop_beats_its_baselines_on_unseen_experts_as_the_page_says():
    accuracy = runpy.run_path(str(EXAMPLE))["main"]()
    assert accuracy["identity-free deferral"] > accuracy["confidence threshold"] + 0.02
    assert accuracy["confidence threshold"] > accuracy["classifier alone"] > accuracy["an expert alone"]
    documented = {
        name: float(percent) / 100 for name, percent in re.findall(r"\| (.+) \| ([\d.]+)% \|", PAGE)
    }
    assert accuracy == pytest.approx(documented, abs=0.01)


def test_the_first_loss_of_the_page():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    assert names["deferred"].tolist() == [False, True] and names["loss"].shape == ()
