import jax
import numpy as np
import pytest

import l2d_jax
from l2d_jax.cli.config import to_study
from l2d_jax.cli.main import main
from l2d_jax.embedding.encoder import Encoder
from l2d_jax.networks.resnet import ResNet
from l2d_jax.networks.sizes import network_size
from l2d_jax.networks.wide_resnet import WideResNet
from l2d_jax.studies.costs import Cost
from l2d_jax.studies.kinds import STUDIES
from l2d_jax.studies.plan import PlannedCandidate, PlannedProblem, PlannedRun, trainings_of
from l2d_jax.studies.sharing import multiply_adds, share_out
from l2d_jax.training.trainer import Trainer
from tests.samples import write_cifar100


def plan_of(name, **overrides):
    study = to_study(l2d_jax.load_config(name), overrides).checked()
    return STUDIES[study.name].plan(study, None)  # only real experts need the data


def test_shares_are_consecutive_and_of_equal_cost_in_a_case_worked_by_hand():
    def run(name, cost):
        candidate = PlannedCandidate(
            "method", {"seed": 0}, None, Cost(1, cost * 1e12), PlannedProblem(None, {})
        )
        return PlannedRun(name, {}, {}, [candidate])

    plan = [run(*pair) for pair in zip("abcdefg", (6, 3, 3, 2, 2, 1, 1), strict=True)]
    assert ["".join(run.name for run in share) for share in share_out(plan, 3)] == ["a", "bc", "defg"]
    assert [len(share) for share in share_out(plan, 9)] == [1] * 7 + [0] * 2


@pytest.mark.parametrize("name", ["quickstart", "population_blood", "population_ablation_labels"])
@pytest.mark.parametrize("workers", [1, 2, 7, 40])
def test_every_run_and_every_training_has_one_worker(name, workers):
    plan = plan_of(name)
    shares = share_out(plan, workers)
    assert sorted(run.name for share in shares for run in share) == sorted({run.name for run in plan})
    assert sum(len(trainings_of(share)) for share in shares) == len(trainings_of(plan))


def test_as_many_workers_as_seeds_take_a_seed_each():
    shares = share_out(plan_of("limited_cifar100_paper"), 5)
    assert [{run.seed for run in share} for share in shares] == [{seed} for seed in range(5)]


def test_forty_workers_share_the_papers_table_evenly():
    loads = [multiply_adds(share) for share in share_out(plan_of("limited_cifar100_paper"), 40)]
    assert max(loads) < 1.2 * min(loads)


def test_a_dry_run_trains_encodes_downloads_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(Trainer, "train"), monkeypatch.delattr(Encoder, "encode")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    data = f"--config.data_dir={write_cifar100(tmp_path, train=1200).parent}"
    main(["run", "--config=limited_cifar100_paper", data, f"--workdir={tmp_path}/new", "--dry_run"])
    printed = " ".join(capsys.readouterr().out.split())
    # Five seeds, four methods and two experts, with complete answers or seven predictors at seven budgets.
    assert f"{5 * 4 * 2 * (1 + 7 * 7):,} runs on 5 seeds" in printed
    assert f"fixmatch all workers 70 {70 * 153_600:,} 0" in printed
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "network", "side"),
    [
        ("wrn-28-4", WideResNet(28, 4), 32),
        ("wrn-10-1", WideResNet(10, 1), 48),
        ("timm/resnet18.a1_in1k", ResNet((2, 2, 2, 2)), 96),
        ("resnet50", ResNet((3, 4, 6, 3), bottleneck=True), 224),
    ],
)
def test_a_networks_size_is_that_of_its_convolutions(name, network, side, monkeypatch):
    monkeypatch.setattr("l2d_jax.backend.platform.on_cpu", lambda: False)
    traced, (features, variables) = jax.make_jaxpr(network.init_with_output, return_shape=True)(
        jax.random.key(0), np.zeros((1, side, side, 3), "f")
    )
    convolutions = [step for step in traced.eqns if step.primitive.name == "conv_general_dilated"]
    outputs, kernels = zip(
        *((step.outvars[0].aval, step.invars[1].aval) for step in convolutions), strict=True
    )
    counted = (
        features.size,
        sum(leaf.size for leaf in jax.tree.leaves(variables["params"])),
        sum(output.size * np.prod(kernel.shape[:3]) for output, kernel in zip(outputs, kernels, strict=True)),
        sum(output.size for output in outputs),
    )
    np.testing.assert_allclose(network_size(name, side), counted, rtol=0.02)
