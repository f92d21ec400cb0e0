"""A fitted team: all that routing, evaluating and onboarding need."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from l2d_jax.core.arrays import Array, Replaceable
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Reviews
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.router import Router, WeighsAnswers
from l2d_jax.embedding.classifier import Classifier, InputArrays
from l2d_jax.errors import L2DError
from l2d_jax.io.case_table import CaseTable
from l2d_jax.io.copies import are_left_out
from l2d_jax.io.inputs import Inputs, InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.routing.policy import Handover, Policy, least_risk
from l2d_jax.team.classifier_record import ClassifierRecord
from l2d_jax.team.input_sample import InputSample, warn_if_features_unlike
from l2d_jax.team.preprocessor import Preprocessor
from l2d_jax.team.weak_reviewers import SkillBound, ceiling_of_pairs


@dataclasses.dataclass(frozen=True)
class History(Replaceable):
    """What the model has learnt from, so that no answer counts twice and no case is scored unawares.

    Attributes:
      assessed: [expert], whether they gave a self-assessment.
      p_label: [case], the model's chance of the label, if the reviews have times. It tells a harder queue
        from a weaker reviewer.
      is_inferred: [case], whether its label was inferred from the answers, if any was.
      groups: the hashes of the cases' groups, if any had one.
      is_circular: whether the fit's labels seemed to follow the reviewers' own answers.
    """

    ids: tuple[str, ...]
    labels: Array
    reviews: Reviews
    assessed: Array
    p_label: Array = None
    is_inferred: Array = None
    groups: Array = None
    is_circular: bool = False

    def positions(self, ids: Sequence[str]) -> np.ndarray:
        return pd.Index(self.ids, dtype="str").get_indexer(pd.Index(ids, dtype="str"))


class Predictions(NamedTuple):
    cases: Cases
    prediction: np.ndarray
    p_model: np.ndarray
    risk: np.ndarray  # the expected cost of the prediction

    def at(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.cases.at(rows), self.prediction[rows], self.p_model[rows], self.risk[rows])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model(Replaceable):
    """What `fit` and `load_model` return. Only `method`, `classes` and `experts` are public.

    Attributes:
      confidence_cut: the tuned baseline defers where `p_model` is at most this.
      best_reviewer_cut: the same for the baseline that takes the reviewer with the best record.
      input_sample, classifier_record: if it was fitted on probabilities.
      skill_bound: unless the method weighs answers, and so models each reviewer's level itself.
      teaching: what an answer teaches the next fit, as a share of its case's risk.
      copies: the supposed reviewers who were left out as copies. A later batch may be too short to tell.
    """

    method: str
    experts: tuple[str, ...]
    preprocessor: Preprocessor
    classifier: Classifier
    router: Router
    history: History
    confidence_cut: float
    best_reviewer_cut: float
    input_sample: InputSample | None = None
    classifier_record: ClassifierRecord | None = None
    skill_bound: SkillBound | None = None
    teaching: float = 0.0
    copies: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, {len(self.classes)} classes, {len(self.experts)} reviewers)"

    @property
    def classes(self) -> tuple[str, ...]:
        return self.preprocessor.classes

    def known_answers(self, experts: int) -> np.ndarray:
        return np.bincount(self.history.reviews.expert, minlength=experts)

    def without_history(self, experts: int) -> np.ndarray:
        """For so many reviewers, the known ones first."""
        return self.numbered(np.arange(experts)) == len(self.experts)

    def numbered(self, expert: np.ndarray) -> np.ndarray:
        """As the router knows them: all reviewers with no history are one newcomer."""
        return self._numbers.take(expert, mode="clip")

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        count = len(self.experts)
        has_history = (self.known_answers(count) > 0) | self.history.assessed
        return np.append(np.where(has_history, np.arange(count), count), count)

    @functools.cached_property
    def weighs_answers(self) -> bool:
        return isinstance(self.router, WeighsAnswers)

    def weighing(self, purpose: str) -> WeighsAnswers:
        """The router. Refuses one that does not know what reviewers answer, which `purpose` needs."""
        if not self.weighs_answers:
            cause = f"{self.method} does not learn that. Fit again with --method=bayes."
            if self.method in METHODS and METHODS[self.method].can_learn_answers:
                cause = "this model is from an earlier release, which did not learn that. Run l2d fit again."
            raise L2DError(f"{purpose} needs to know which wrong answers reviewers give, and {cause}")
        return cast(WeighsAnswers, self.router)

    def without_copies(self, policy: Policy, layout: Layout) -> Policy:
        """No case goes to a copy or waits for one, though a rota or `available` names it."""
        if not self.copies:
            return policy
        is_real, pairs = ~are_left_out(policy.names, self.copies, layout), policy.available
        if pairs is not None:
            pairs = pairs[0][is_real[pairs[1]]], pairs[1][is_real[pairs[1]]]
        return policy._replace(on_duty=policy.on_duty & is_real, available=pairs)

    def completed(self, sources: InputSources) -> InputSources:
        """With what the model remembers of its input."""
        text, columns = self.preprocessor.text, self.preprocessor.case_columns
        return dataclasses.replace(
            sources,
            text_column=sources.text_column or (text.column if text else None),
            feature_columns=as_names(sources.feature_columns) or [column.name for column in columns],
            covariates=[covariate.name for covariate in self.preprocessor.covariates],
            array_classes=self.preprocessor.probability_columns or (),
        )

    def predict(self, table: CaseTable, inputs: Inputs, costs: np.ndarray | None = None) -> Predictions:
        """Refuses another classifier's outputs, and warns of a batch that is unlike the fit's input."""
        arrays = self.preprocessor(table, inputs)
        self.require_same_classifier(inputs)
        predicted = self.predict_arrays(arrays, costs)
        if self.input_sample and arrays.probabilities is not None:
            self.input_sample.warn_if_unlike(arrays.probabilities)
        if arrays.features is not None:
            warn_if_features_unlike(predicted.cases)
        return predicted

    def require_same_classifier(self, inputs: Inputs) -> None:
        if self.input_sample and inputs.probabilities:
            self.input_sample.require_same_classifier(inputs.probabilities, self.classes)

    def predict_arrays(self, inputs: InputArrays, costs: np.ndarray | None = None) -> Predictions:
        """With `costs` [label, decision], the prediction is the class with the least expected cost."""
        cases = self.classifier(inputs)
        if costs is not None:
            prediction, p_model, risk, _ = least_risk(np.exp(cases.log_probs, dtype=float), costs)
            return Predictions(cases, prediction, p_model, risk)
        prediction = self.router.predict(cases)
        p_model = np.exp(cases.log_probs[np.arange(len(prediction)), prediction], dtype=float)
        return Predictions(cases, prediction, p_model, 1 - p_model)

    def handover(
        self, predicted: Predictions, case: np.ndarray, expert: np.ndarray, costs: np.ndarray | None = None
    ) -> Handover:
        """For pairs sorted by case. Reviewers with no history get the population's prior."""
        if not len(case):
            return Handover(*np.zeros((2, 0)))
        cases, expert, taught = predicted.cases, self.numbered(expert), self.teaching * predicted.risk[case]
        if costs is None:
            gain = self.router.margins(cases, case, expert).scores
            if self.skill_bound:
                ceiling = ceiling_of_pairs(self._ceilings, cases.log_probs, case, expert)
                gain = np.minimum(gain, ceiling - predicted.p_model[case])
            return Handover(gain + taught, predicted.p_model[case] + gain)
        p_expert, cost = self.weighing("--costs").handover(cases, case, expert, costs)
        return Handover(predicted.risk[case] - cost + taught, p_expert)

    def with_skill_bound(self, bound: SkillBound, cases: Cases, held_out: Reviews) -> "Model":
        """It spares those whose answers, on which the method was not trained, show it to be too low."""
        model = self.replace(skill_bound=bound)
        if not len(held_out):
            return model
        held_out = held_out.sorted()
        case, expert = held_out.case, held_out.expert
        _, gain, p_expert = self.router.margins(cases, case, expert)
        ceiling = ceiling_of_pairs(model._ceilings, cases.log_probs, case, expert)
        is_lowered = (gain > 0) & (p_expert > ceiling)
        spared = bound.with_niches(held_out.at(is_lowered), cases.labels, ceiling[is_lowered])
        return self.replace(skill_bound=spared)

    @functools.cached_property
    def _ceilings(self) -> np.ndarray:
        assert self.skill_bound is not None
        return self.skill_bound.ceilings(self.history.reviews, self.history.labels, len(self.classes))
