"""One valid call of each public function. Every axis has a length of its own, so a transpose cannot fit."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from l2d_jax import core

CASES, CLASSES, EXPERTS, DIMENSIONS, MEMORY = 7, 4, 2, 3, 5
SURROGATES = [
    "softmax",
    "picce",
    "one_vs_all",
    "asymmetric_softmax",
    "realizable",
    "mixture_of_experts",
    "two_stage",
    "compare_confidence",
]


class Call(NamedTuple):
    function: Callable
    arguments: dict
    smooth: tuple[str, ...] = ()  # the arguments in which it is differentiable
    frozen: tuple[str, ...] = ()  # those that no gradient may reach


def calls(seed, ties=False):
    """By name. With `ties`, all classes, scores and counts are level, and one case has no observed answer."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return np.float32(not ties) * random.standard_normal(shape, np.float32)

    def chance(*shape):
        return 1 / (1 + np.exp(normal(*shape)))

    def probs(rows):
        weights = np.exp(2 * normal(rows, CLASSES))
        return weights / weights.sum(axis=1, keepdims=True)

    def unit(rows):
        vectors = normal(rows, DIMENSIONS) + 0.1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    labels, answers = random.integers(CLASSES, size=(2, CASES), dtype=np.int32)
    observed = random.random((CASES, EXPERTS)) < 0.7
    observed[0] = not ties
    correct = np.float32(random.random((CASES, EXPERTS)) < 0.5) if ties else chance(CASES, EXPERTS)
    class_logits = {"class_logits": normal(CASES, CLASSES)}
    panel = class_logits | {"defer_logits": normal(CASES, EXPERTS)}
    single = class_logits | {"defer_logits": normal(CASES)}
    profile = {"profile": core.Profile(chance(CLASSES), 0.05 + chance(CLASSES) / 20)}
    seen = {"labels": labels, "observed": observed[:, 0]}
    strong = {"strong_logits": normal(CASES, CLASSES), "threshold": 0.25}
    team = {"scores": normal(CASES), "model_correct": chance(CASES), "expert_correct": chance(CASES)}
    table = {}

    def add(name, arguments, smooth="", frozen="", **static):
        function = functools.partial(getattr(core, name), **static)
        table[name] = Call(function, arguments, tuple(smooth.split()), tuple(frozen.split()))

    logits = "class_logits defer_logits"
    for name in SURROGATES:
        arguments = panel | {"labels": labels, "correct": correct, "observed": observed}
        if name == "two_stage":
            add("two_stage_loss", arguments, "defer_logits correct", frozen="class_logits")
        else:
            add(f"{name}_loss", arguments, f"{logits} correct")
        add(f"{name}_score", panel, logits)
    add("confidence_score", class_logits | {"p_correct": correct}, "class_logits p_correct")
    add("triage_expert_loss", {"correct": correct[:, 0]}, "correct", num_classes=CLASSES)
    add("triage_assignment", class_logits | seen | {"correct": correct[:, 0], "budget": 0.5})
    add("triage_loss", single | seen | {"deferred": labels > 1}, logits)
    add("triage_score", single, logits)
    context = {"labels": labels, "answers": answers, "mask": observed[:, 0]}
    add(
        "profile",
        context | {"prior": (1 + chance(CLASSES), 1 + chance(CLASSES))},
        "prior",
        num_classes=CLASSES,
    )
    add("self_assessed_prior", {"accuracy": chance(CLASSES), "weight": chance(CLASSES)}, "accuracy weight")
    add("role_state", {"probs": probs(CASES)} | profile, "probs profile")
    add("ifd_loss", single | profile | {"labels": labels, "alpha": 0.5}, f"{logits} profile alpha")
    add("ifd_score", single, logits)
    add("fixmatch_loss", strong | {"weak_logits": normal(CASES, CLASSES)}, "strong_logits", "weak_logits")
    add("pseudo_label_loss", strong | {"pseudo_labels": probs(CASES)}, "strong_logits", "pseudo_labels")
    alignment = {"probs": probs(CASES), "recent_mean": chance(CLASSES), "target": chance(CLASSES)}
    add("align_distribution", alignment, " ".join(alignment))
    memory = {"memory_probs": np.float32(not ties) * probs(MEMORY), "memory_projections": unit(MEMORY)}
    smoothing = memory | {"probs": probs(CASES), "projections": unit(CASES), "keep": 0.7, "temperature": 0.5}
    add("comatch_pseudo_labels", smoothing, " ".join(smoothing))
    views = {"first_projections": unit(CASES), "second_projections": unit(CASES), "temperature": 0.5}
    graph = views | {"pseudo_labels": probs(CASES), "threshold": 0.25}
    add("comatch_graph_loss", graph, " ".join(views), frozen="pseudo_labels")
    predicted = {"key": jax.random.PRNGKey(seed), "p_correct": chance(CASES), "answers": answers}
    add("artificial_answers", predicted | seen, num_classes=CLASSES)
    for name in "budget_curve", "aursac", "aurdac":
        add(name, team, "model_correct expert_correct")
    add("fit_threshold", {"scores": normal(CASES), "gains": np.sign(np.arange(CASES) - 2.5)}, "scores")
    add("f_beta", {"predicted": correct[:, 0] > 0.5, "actual": chance(CASES), "beta": 0.5}, "actual beta")
    add("best_cut", {"p_correct": chance(CASES)}, "p_correct")
    costs = {"costs": 2 * chance(CLASSES, CLASSES) * (1 - np.eye(CLASSES, dtype=np.float32))}
    wrong = {"wrong_logits": normal(CASES, CLASSES, CLASSES)}
    answer_model = class_logits | wrong | {"skill_logits": normal(CASES, EXPERTS, CLASSES)}
    answer_model |= {"difficulty": 0.8, "concordance": 0.3}
    given = {"answers": random.integers(CLASSES, size=observed.shape, dtype=np.int32), "observed": observed}
    add("label_posterior", answer_model | given, " ".join(answer_model))
    add("decision_risk", costs | {"probs": probs(CASES)}, "probs costs")
    handover = costs | wrong | {"probs": probs(CASES), "skill": chance(CASES, EXPERTS, CLASSES)}
    add("handover_cost", handover, " ".join(handover))
    priced = answer_model | costs | {"fees": chance(EXPERTS) / 50}
    add("answer_worth", priced | given | {"observed": ~observed}, " ".join(priced), depth=2)
    return table
