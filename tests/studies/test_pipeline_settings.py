import dataclasses
import json

import pytest

from l2d_jax.datasets.digits import load_digits
from l2d_jax.errors import L2DError
from l2d_jax.routing.threshold import Routing
from l2d_jax.settings import override
from l2d_jax.studies.limited.settings import LimitedStudy
from l2d_jax.studies.population.settings import PopulationStudy
from l2d_jax.studies.workdir.directory import Workdir


@pytest.mark.parametrize(("study", "other"), [(LimitedStudy(), "aursac"), (PopulationStudy(), "accuracy")])
def test_a_workdir_that_names_no_pipeline_setting_takes_only_the_defaults(study, other, tmp_path):
    config = {path: value for path, value in study.resolved().items() if not path.startswith("pipeline.")}
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 1, "config": config}))
    data = load_digits()
    Workdir(tmp_path).continued(override(study, {"pipeline.block_size": 64}), data)
    changes = {"calibration": "matrix", "context": "all", "criterion": other, "margins": "isotonic"}
    for name, value in changes.items():
        with pytest.raises(L2DError, match=f"pipeline.{name} was .* and is now {value}"):
            Workdir(tmp_path).continued(override(study, {f"pipeline.{name}": value}), data)


def test_a_cost_at_the_zero_threshold_needs_margins():
    study = dataclasses.replace(LimitedStudy(), routing=Routing("zero", cost=0.1))
    with pytest.raises(L2DError, match=r"pipeline\.margins=isotonic"):
        study.checked()
    assert override(study, {"pipeline.margins": "isotonic"}).checked().routing.cost == 0.1
