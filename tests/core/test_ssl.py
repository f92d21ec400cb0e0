from math import e, log

import jax
import numpy as np
import pytest
from scipy import special

from l2d_jax import core
from l2d_jax.backend import platform
from l2d_jax.expertise.predictors.batches import Answers, FreshBatch
from l2d_jax.expertise.predictors.ssl import EmbeddingCoMatch, EmbeddingFixMatch
from l2d_jax.training.task import Step
from tests.core.calls import calls

STRONG_LOGITS = np.log([[1.0, 3]] * 3)  # probabilities 1/4 and 3/4
PSEUDO_LABELS = np.array([[0.96, 0.04], [0.1, 0.9], [0.02, 0.98]])


def test_fixmatch_by_hand():
    weak_logits = np.log(PSEUDO_LABELS) + 5
    np.testing.assert_allclose(
        core.fixmatch_loss(weak_logits, STRONG_LOGITS), np.log([4, 1, 4 / 3]), rtol=1e-5
    )
    lenient = core.fixmatch_loss(weak_logits, STRONG_LOGITS, threshold=0.8)
    np.testing.assert_allclose(lenient, np.log([4, 4 / 3, 4 / 3]), rtol=1e-5)


def test_soft_and_hard_pseudo_labels_by_hand():
    soft = [0.96 * log(4) + 0.04 * log(4 / 3), 0, 0.02 * log(4) + 0.98 * log(4 / 3)]
    np.testing.assert_allclose(core.pseudo_label_loss(PSEUDO_LABELS, STRONG_LOGITS), soft, rtol=1e-5)
    hard = core.pseudo_label_loss(PSEUDO_LABELS, STRONG_LOGITS, hard=True)
    np.testing.assert_allclose(hard, np.log([4, 1, 4 / 3]), rtol=1e-5)


def test_a_class_ruled_out_by_an_infinite_logit_equals_a_deleted_one():
    weak_logits, strong_logits = (
        np.pad(logits, ((0, 0), (0, 1)), constant_values=-np.inf)
        for logits in (np.log(PSEUDO_LABELS), STRONG_LOGITS)
    )
    np.testing.assert_allclose(
        core.fixmatch_loss(weak_logits, strong_logits), np.log([4, 1, 4 / 3]), rtol=1e-5
    )


def test_alignment_by_hand():
    probs, mean = [[0.1, 0.9]], [0.1, 0.9]
    np.testing.assert_allclose(core.align_distribution(probs, mean), [[0.5, 0.5]], rtol=1e-5)
    np.testing.assert_allclose(core.align_distribution(probs, mean, [0.3, 0.7]), [[0.3, 0.7]], rtol=1e-5)


def test_smoothing_by_hand_where_an_empty_row_equals_a_deleted_one():
    probs, z = [[0.5, 0.5]], [[1.0, 0]]
    memory, memory_z = np.array([[1.0, 0], [0, 1], [0, 0]]), np.array([[1.0, 0], [0, 1], [100, 0]])
    near = e**5 / (e**5 + 1)
    expected = [[0.45 + 0.1 * near, 0.45 + 0.1 * (1 - near)]]
    for rows in (2, 3):
        smoothed = core.comatch_pseudo_labels(probs, z, memory[:rows], memory_z[:rows])
        np.testing.assert_allclose(smoothed, expected, rtol=1e-5)
    np.testing.assert_allclose(core.comatch_pseudo_labels(probs, z, 0 * memory, memory_z), probs)
    np.testing.assert_allclose(core.comatch_pseudo_labels(probs, z, memory[:0], memory_z[:0]), probs)


def test_the_graph_loss_by_hand():
    pseudo_labels = [[1.0, 0], [0.9, 0.1], [0.5, 0.5]]  # only the first two agree, by 0.9
    log_normaliser = log(e**2 + 2)
    linked = (log_normaliser - 2 + 0.9 * log_normaliser) / 1.9
    values = core.comatch_graph_loss(pseudo_labels, np.eye(3), np.eye(3), temperature=0.5)
    np.testing.assert_allclose(values, [linked, linked, log_normaliser - 2], rtol=1e-5)


@pytest.mark.parametrize("temperature", [0.5, 0.002])
def test_comatch_equals_its_equations_in_float64_even_when_very_cold(temperature):
    smoothing = calls(0)["comatch_pseudo_labels"].arguments | {"temperature": temperature}
    similarities = np.float64(smoothing["projections"]) @ smoothing["memory_projections"].T / temperature
    expected = 0.7 * smoothing["probs"] + 0.3 * special.softmax(similarities, 1) @ smoothing["memory_probs"]
    np.testing.assert_allclose(core.comatch_pseudo_labels(**smoothing), expected, atol=1e-4)

    graph = calls(0)["comatch_graph_loss"].arguments | {"temperature": temperature}
    edges = graph["pseudo_labels"] @ graph["pseudo_labels"].T
    np.fill_diagonal(edges, 1)
    edges[edges < graph["threshold"]] = 0
    similarities = np.float64(graph["first_projections"]) @ graph["second_projections"].T / temperature
    expected = -(edges * special.log_softmax(similarities, 1)).sum(axis=1) / edges.sum(axis=1)
    np.testing.assert_allclose(core.comatch_graph_loss(**graph), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "on_cpu"), [(EmbeddingFixMatch, True), (EmbeddingCoMatch, True), (EmbeddingCoMatch, False)]
)
def test_a_predictors_loss_is_the_sum_of_the_public_terms(kind, on_cpu, monkeypatch):
    monkeypatch.setattr(platform, "on_cpu", lambda: on_cpu)
    random = np.random.default_rng(0)
    predictor = kind(labelled_batch=2, unlabelled_batch=9, threshold=0.7)
    views = {view: random.standard_normal((9, 5), np.float32) for view in predictor.views}
    batch = FreshBatch(views | {"weak labelled": np.zeros((2, 5), np.float32)}, np.array([[True, False]]))
    step = Step(batch, Answers(None, None, None, slot=0), jax.random.key(0), 0)
    shapes = jax.eval_shape(predictor.init, step)
    params, state = jax.tree.map(lambda leaf: random.standard_normal(leaf.shape, np.float32), shapes)
    params["head"]["params"]["output_bias"][:] = 0  # so the labelled term is log 2
    state["recent"][:] = 0
    if kind is EmbeddingCoMatch:
        state["probs"] = special.softmax(state["probs"], -1)
        state["z"] /= np.linalg.norm(state["z"], axis=-1, keepdims=True)

    @jax.jit
    def from_public_terms():
        weak, strong = (predictor.logits(params, views[view]).T for view in ("weak", "strong"))
        probs = jax.nn.softmax(weak)
        probs = core.align_distribution(probs, probs.mean(axis=0))
        if kind is EmbeddingFixMatch:
            return core.pseudo_label_loss(probs, strong, 0.7, hard=True).mean()
        z = {view: predictor._project(params, features) for view, features in views.items()}
        memory = state["probs"].reshape(-1, 2), state["z"].reshape(-1, 64)
        pseudo_labels = core.comatch_pseudo_labels(probs, z["weak"], *memory)
        graph = core.comatch_graph_loss(pseudo_labels, z["strong"], z["contrastive"])
        return (core.pseudo_label_loss(pseudo_labels, strong, 0.7) + graph).mean()

    outcome = jax.jit(lambda: predictor.loss(params, state, step))()
    assert 0 < outcome.scalars["confident"] < 1
    np.testing.assert_allclose(outcome.loss, log(2) + from_public_terms(), rtol=1e-5)
