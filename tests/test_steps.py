"""The three public steps on arrays. tests/test_one_path.py holds them against a study."""

import re

import numpy as np
import pytest

import l2d_jax
from tests.samples import ROOT, clustered_cases

CASES = clustered_cases(np.random.default_rng(0), 900, classes=3, width=4, spread=1.3)
X, Y = CASES.features[:600], CASES.labels[:600]
NEW = CASES.at(slice(600, None))
# Each simulated expert knows one class, and is wrong on the others.
PANEL = np.where(Y[:, None] == np.arange(3), Y[:, None], (Y[:, None] + 1) % 3)
SMALL = {"embedding.width": 8, "embedding.optimizer.steps": 60, "embedding.optimizer.learning_rate": 0.03}


@pytest.fixture(scope="module")
def embedding():
    return l2d_jax.train_embedding(X, Y, settings=SMALL)


def test_the_tutorials_teams_beat_the_model_and_the_expert(optimised, capsys):
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/tutorial-arrays.md").read_text(), re.DOTALL
    ):
        exec(block, names)
        model, expert, team = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
        assert team >= max(model, expert) + 3


def test_the_embedding_nears_the_bayes_classifier_and_follows_its_seed(embedding, capsys):
    features, logits = embedding(NEW.features)
    assert features.shape == (300, 8)
    assert np.abs(np.exp(logits) - np.exp(NEW.log_probs)).mean() < 0.08
    same, other = (l2d_jax.train_embedding(X, Y, seed=seed, settings=SMALL)(NEW.features) for seed in (0, 1))
    assert (same.logits == logits).all() and (other.logits != logits).any()
    assert "embedding: 100%" in capsys.readouterr().err


def test_held_out_cases_are_found_again_in_any_order_and_new_ones_give_a_fifth(embedding):
    order = np.random.default_rng(1).permutation(600)[:400]
    held_out = embedding.held_out(np.vstack([X[order], NEW.features]))
    assert (held_out[:400] == embedding.known.is_validation[order]).all()
    assert held_out[400:].mean() == pytest.approx(0.2, abs=0.05)


def test_artificial_answers_keep_the_real_ones_and_the_order(embedding):
    answers = np.where(np.arange(600)[:, None] % 10 == np.arange(3), PANEL, -1)
    answers[0, 0] = (PANEL[0, 0] + 1) % 3  # which no predictor would make up
    expertise = l2d_jax.train_expertise(embedding, X, Y, answers, predictor="class_rate")
    filled = expertise.artificial_answers(X[::-1], Y[::-1], answers[::-1])[::-1]
    assert (filled[answers >= 0] == answers[answers >= 0]).all()
    assert ((filled == Y[:, None]) == (Y[:, None] == PANEL))[answers < 0].all()
    assert expertise(NEW.features).shape == (300, 3)


def test_each_case_goes_to_the_expert_with_the_best_margin_within_the_budget(embedding):
    perfect = np.column_stack([PANEL[:, 0], Y])
    router = l2d_jax.train_deferral(embedding, X, Y, perfect, settings={"routing.budget": 0.1})
    routes = router(NEW.features)
    assert sorted(routes.expert) == [-1] * 270 + [1] * 30
    assert routes.margin[routes.expert == 1].min() >= max(routes.margin[routes.expert < 0].max(), 0)
    np.testing.assert_array_equal(routes.margin, routes.scores.max(axis=1) - router.threshold)
    swapped = router.for_experts(X[:90], Y[:90], perfect[:90, ::-1])(NEW.features)
    assert set(swapped.expert) == {-1, 0}


def test_images_go_through_an_encoder_and_its_views():
    images = np.random.default_rng(0).integers(0, 120, (600, 8, 8), np.uint8) + (
        60 * Y[:, None, None]
    ).astype(np.uint8)
    embedding = l2d_jax.train_embedding(images, Y, encoder="pixels", settings=SMALL)
    short = {
        f"predictor.embedding_fixmatch.optimizer.{key}": value
        for key, value in {"steps": 60, "average": 0}.items()
    }
    answers = np.where(np.arange(600) < 30, PANEL[:, 0], -1)
    expertise = l2d_jax.train_expertise(
        embedding, images, Y, answers, predictor="embedding_fixmatch", settings=short
    )
    assert ((expertise(images) > 0.5) == (Y == 0)).mean() > 0.95


@pytest.mark.parametrize(
    ("step", "changes", "message"),
    [
        ("embedding", {"inputs": X[:, 0]}, r"inputs must be features.*\(600,\)"),
        ("embedding", {"inputs": np.zeros((600, 3, 8, 8), np.uint8)}, "inputs must be .* channels last"),
        ("embedding", {"inputs": np.zeros((600, 8, 8, 3))}, "inputs must be .* uint8"),
        ("embedding", {"inputs": X * np.nan}, "inputs must be free of NaN"),
        ("embedding", {"labels": Y[1:]}, "600 in inputs but 599 in labels"),
        ("embedding", {"labels": np.eye(3)[Y]}, r"labels must be \[case\]"),
        ("embedding", {"labels": Y - 1}, "labels must be .* but one is -1"),
        ("embedding", {"encoder": "resnet18"}, "leave it out"),
        ("embedding", {"validation": np.arange(600)}, "validation must be booleans"),
        ("embedding", {"seed": -1}, "seed must be"),
        ("embedding", {"settings": {"embedding.widht": 3}}, "Did you mean embedding.width"),
        ("embedding", {"settings": {"embedding.width": (3, 4)}}, "takes one value"),
        ("expertise", {"inputs": X[:, :3]}, r"inputs must be like those of the embedding, \(4,\)"),
        ("expertise", {"answers": PANEL.T}, "600 in labels but 3 in answers"),
        ("expertise", {"answers": Y + 1}, "answers must be .* to 2, or -1 where unknown, but one is 3"),
        ("expertise", {"answers": Y * np.nan}, "answers must be .* -1 where unknown"),
        ("expertise", {"answers": PANEL * [1, 0, 1] - [0, 1, 0]}, "only -1 for the expert '1'"),
        ("deferral", {"answers": np.where(np.arange(600), -1, 0)}, "both training and validation"),
        ("deferral", {"method": "softmax", "settings": {"method.ifd.alpha": 1}}, "no setting method.ifd"),
        ("deferral", {"method": "softmax", "answers": PANEL * [1, 0, 1] - [0, 1, 0]}, "for the expert '1'"),
        ("deferral", {"settings": {"routing.budget": 2}}, "between 0.0 and 1.0"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(embedding, step, changes, message):
    arguments = {"inputs": X, "labels": Y} | (
        {} if step == "embedding" else {"embedding": embedding, "answers": PANEL}
    )
    with pytest.raises(l2d_jax.L2DError, match=message):
        getattr(l2d_jax, f"train_{step}")(**arguments | changes)


def test_a_fixed_panels_router_refuses_other_experts(embedding):
    router = l2d_jax.train_deferral(embedding, X, Y, PANEL, method="confidence")
    refusal = r"only the experts it trained with\. Use confidence_best, plug_in, ifd"
    with pytest.raises(l2d_jax.L2DError, match=refusal):
        router.for_experts(X, Y, PANEL)


def test_a_step_that_diverges_is_refused_and_tuning_passes_over_it(embedding):
    rate, steps = "deferral.optimizer.learning_rate", {"deferral.optimizer.steps": 60}

    def router(rates):
        return l2d_jax.train_deferral(
            embedding, X, Y, PANEL, method="softmax", settings=steps | {rate: rates}
        )

    assert router((1e30, 0.01)).job.training.optimizer.learning_rate == 0.01
    with pytest.raises(l2d_jax.L2DError, match=r"diverged in .*rate=1e\+30', .*rate=100000.0'"):
        router((1e30, 1e5))
    with pytest.raises(l2d_jax.L2DError, match="diverged in 'embedding'"):
        l2d_jax.train_embedding(X, Y, settings=SMALL | {"embedding.optimizer.learning_rate": 1e30})
    reckless = {
        "predictor.embedding_nn.optimizer.learning_rate": 1e6,
        "predictor.embedding_nn.optimizer.steps": 2,
    }
    with pytest.raises(l2d_jax.L2DError, match="diverged in 'embedding_nn expert=0'"):
        l2d_jax.train_expertise(embedding, X, Y, PANEL[:, 0], predictor="embedding_nn", settings=reckless)
