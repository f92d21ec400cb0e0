import subprocess

import pandas as pd
import pytest

import l2d_jax
from l2d_jax.cli.config import to_study
from l2d_jax.cli.main import main
from l2d_jax.cli.names import built_in_configs
from tests.samples import python


def test_the_quickstart_team_beats_both_of_its_members(tmp_path, capsys):
    main(["run", "--config=quickstart", "--workdir", str(tmp_path)])
    rows = pd.read_csv(tmp_path / "results.csv").query("predictor == 'embedding_fixmatch'")
    means = rows.mean(numeric_only=True)
    assert means["system_accuracy"] > max(means["classifier_accuracy"], means["expert_accuracy"]) + 0.01
    assert "Team accuracy with triage" in capsys.readouterr().out
    assert all((tmp_path / name).stat().st_size for name in ("report.html", "tables.md", "tables.tex"))


def test_help_lists_the_configs_without_importing_jax():
    script = "import sys; from l2d_jax.cli.main import main; main([]); main(['run', '-h'])"
    script += "; print('jax' in sys.modules)"
    output, _ = python("-c", script, stdout=subprocess.PIPE).communicate()
    assert "--workdir" in output and "limited_cifar100" in output and output.endswith("False\n")


@pytest.mark.parametrize("name", built_in_configs())
def test_every_built_in_config_is_valid_and_its_header_gives_its_command(name):
    assert to_study(l2d_jax.load_config(name)).checked().methods
    assert f"l2d run --config={name} " in built_in_configs()[name].read_text()


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        (["--config.methods=softmax,triage"], "methods = softmax,triage"),
        (["--config.methods=('softmax', 'triage')"], "methods = softmax,triage"),
        (["--config.seeds=3"], "seeds = 3"),
        (["--config.seeds", "[3, 4]"], "seeds = 3,4"),
        (["--config.deferral.train_classifier", "false"], "deferral.train_classifier = False"),
        (["--config.method.softmax.alpha=1,0.5"], "method.softmax.alpha = 1.0,0.5"),
        (["--config.data_dir=my (old), data"], "data_dir = my (old), data"),
    ],
)
def test_overrides_mean_what_they_say(flags, line, capsys):
    main(["run", "--config=quickstart", "--show_config", *flags])
    assert line in capsys.readouterr().out.splitlines()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config=quikstart", "not a file, nor one of: limited_cifar100"),
        ("--workdir=again", "Give --workdir once"),
        ("--config.sedes=1", "Did you mean seeds"),
        ("--config.seeds=1.5", "seeds cannot be '1.5'"),
        ("--config.seeds=-1", "seeds must be between 0"),
        ("--config.seeds=1,1", "same value twice"),
        ("--config.seeds=", "seeds is empty"),
        ("--config.seeds", "needs a value"),
        ("--config.target=label", "'answer' or 'strength'"),
        ("--config.methods=sofmax", "no method named 'sofmax'"),
        ("--config.predictors=svm", "no predictor named 'svm'"),
        ("--config.dataset=mnist", "no data set named 'mnist'"),
        ("--config.experts=Alice", "no expert named 'Alice'"),
        ("--config.labels_per_class=999", "the rarest has"),
        ("--config.encoder.size=64,96", "takes one value"),
        ("--config.routing.budget=0.5,20", "between 0.0 and 1.0, not 20"),
        ("--config.deferral.optimizer.learning_rate=nan", "finite"),
        ("--config.tune=routing.budget", "can be tuned"),
        ("--wordir=x", "Unknown command line flag 'wordir'"),
        ("extra", "extra belongs to no flag"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_workdir_usable(flag, message, tmp_path):
    config = [] if flag.startswith("--config=") else ["--config=quickstart"]
    with pytest.raises(SystemExit) as stop:
        main(["run", *config, f"--workdir={tmp_path}", flag])
    assert message in stop.value.code and "\n" not in stop.value.code
    assert not (tmp_path / "config.json").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "must define get_config"),
        ("def get_config(:", "SyntaxError"),
        ("import l2d_jax\ndef get_config():\n    l2d_jax.base_config('limited').sedes = 1", "line 3.*sedes"),
    ],
)
def test_a_broken_config_file_is_explained(source, message, tmp_path):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(l2d_jax.L2DError, match=message):
        l2d_jax.load_config(tmp_path / "mine.py")
