"""`fit`: from a log to a model."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from l2d_jax.bayes.drift import find_drift
from l2d_jax.bayes.hidden_labels import fit_with_hidden_labels
from l2d_jax.core.cases import Cases
from l2d_jax.core.problem import KnownCases, KnownExperts
from l2d_jax.core.reviews import Assessments
from l2d_jax.deferral.method import Training
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.settings import FOR_A_LOG
from l2d_jax.deferral.step import DeferralSettings, best_candidate
from l2d_jax.embedding.classifier import Classifier, fit_classifier
from l2d_jax.embedding.ridge import assign_folds
from l2d_jax.errors import look_up, require
from l2d_jax.io.case_table import VALIDATION
from l2d_jax.io.inputs import InputSources
from l2d_jax.io.layout import Layout, as_names
from l2d_jax.io.limits import within_limit
from l2d_jax.io.log import Log
from l2d_jax.io.sheets import Source
from l2d_jax.io.staffing import Directory, read_priors
from l2d_jax.notices import counted, warn
from l2d_jax.settings import require_seed
from l2d_jax.team import diagnostics
from l2d_jax.team.baselines import confidence_cuts
from l2d_jax.team.classifier_record import no_surer_than_given
from l2d_jax.team.input_sample import InputSample
from l2d_jax.team.model import History, Model
from l2d_jax.team.preprocessor import Preprocessor
from l2d_jax.team.reviewer_checks import IGNORES_TIME, USES_RECENT, warn_of_changes, warn_of_reviewers
from l2d_jax.team.teaching import teaching_share
from l2d_jax.team.weak_reviewers import SkillBound
from l2d_jax.training.optimizer import Optimizer

# The candidates, for a method that takes gradient steps.
LEARNING_RATES, STEPS = (1e-4, 1e-3, 1e-2), 600
FEWEST_GROUPS = 10


def fit(
    cases: Any,
    reviews: Any,
    *,
    probabilities: Any = None,
    features: Any = None,
    images: Any = None,
    text_column: str | None = None,
    feature_columns: str | Sequence[str] = (),
    method: str = "bayes",
    covariates: str | Sequence[str] = (),
    priors: Source | None = None,
    encoder: str | None = None,
    image_size: int | None = None,
    artificial: bool = False,
    seed: int = 0,
    layout: Layout = Layout(),
) -> Model:
    """Learns who is right where, from the cases outside the test split. See docs/your-data.md.

    With `artificial`, the method also learns from the answers that `impute` made up. The `seed` sets the
    first weights and the minibatches of a method that takes gradient steps.
    """
    needs_labels = not look_up(METHODS, method, "method").can_learn_answers
    require_takes_priors(method, priors)
    require_seed(seed)
    covariates = as_names(covariates)
    sources = InputSources(probabilities, features, images, text_column, feature_columns, covariates)
    log = Log.read(cases, reviews, sources, layout, with_artificial=artificial)
    require(
        len(log.artificial) or not artificial, "--artificial needs the table that impute wrote as --reviews."
    )
    diagnostics.warn_if_groups_cross(log)
    require(
        not needs_labels or log.is_test.all() or (log.labels[log.reviews.case] >= 0).any(),
        f"{method} needs true labels for reviewed cases. --method=bayes can do without.",
    )
    whole_log, log = log, log.to_learn_from(needs_labels).in_canonical_order()
    diagnostics.require_learnable(log)
    diagnostics.warn_of_absent_classes(log)
    is_circular = bool(warn_of_reviewers(log))
    record, is_flattered = diagnostics.appraise_classifier(whole_log)
    preprocessor, classifier, classified, is_trusted, inferred = classify_log(
        log, covariates, encoder, image_size
    )
    if is_flattered and log.probabilities is not None:
        classifier, classified = no_surer_than_given(classifier, classified, log.probabilities, is_trusted)
    directory = Directory(log.experts)
    assessments = read_assessments(priors, directory, log.classes, classified.labels, layout)
    diagnostics.warn_if_only_unsure(log, np.exp(classified.log_probs.max(axis=1)))
    history = History(tuple(log.lasting_ids), classified.labels, log.reviews, assessments.weight.any(axis=1))
    history = history.replace(groups=diagnostics.group_keys(log), is_circular=is_circular)
    if (is_inferred := log.labels < 0).any():
        history = history.replace(is_inferred=is_inferred)
        logging.getLogger(__name__).info(
            f"Inferred the labels of {counted(is_inferred.sum(), 'case')} from the answers and the input."
        )
    if log.reviews.time is not None:
        p_label = np.exp(classified.log_probs[np.arange(len(log.labels)), classified.labels])
        drift = find_drift(log.reviews, classified.labels, p_label)
        warn_of_changes(
            drift.changes, log.experts, USES_RECENT if METHODS[method].reads_weights else IGNORES_TIME
        )
        history = history.replace(reviews=log.reviews.replace(weight=drift.weight), p_label=p_label)

    is_validation = _is_validation(log)
    known = KnownCases(classified, is_validation, log.cases.groups(), inferred=inferred)
    experts = KnownExperts(len(directory.names), history.reviews.replace(time=None), assessments)
    if artificial and not METHODS[method].reads_answers:
        warn(f"{method} reads a reviewer's skill from real answers alone, so --artificial changes nothing.")
    elif artificial:  # as in the studies, they are trained and tuned on, and are no part of any context
        training, validation = known.split(experts.reviews.plus(log.artificial))
        experts = experts.replace(training=training, validation=validation)
    settings = DeferralSettings({method: METHODS[method]}, Training(Optimizer(STEPS)), FOR_A_LOG)
    tuned = {"deferral.optimizer.learning_rate": LEARNING_RATES}
    router = best_candidate(settings, tuned, known, experts, seed, learns_answers=True).router
    cuts = confidence_cuts(classified, history, is_trusted)
    model = Model(
        method, tuple(directory.names), preprocessor, classifier, router, history, *cuts, copies=log.copies
    )
    model = model.replace(input_sample=InputSample.of(whole_log, log.classes), classifier_record=record)
    if model.weighs_answers:
        return model.replace(teaching=teaching_share(history))
    accuracy = (classified.log_probs.argmax(axis=1) == classified.labels)[is_trusted].mean()
    bound = SkillBound(float(accuracy), np.zeros(len(model.experts), bool))
    return model.with_skill_bound(bound, classified, history.reviews.at(is_validation[log.reviews.case]))


def classify_log(
    log: Log, covariates: Sequence[str], encoder: str | None, image_size: int | None
) -> tuple[Preprocessor, Classifier, Cases, np.ndarray, np.ndarray | None]:
    """Last come the cases that the user's classifier seems not to have seen, and `KnownCases.inferred`."""
    within_limit(len(log.labels) * len(log.classes), "cases times classes", log.cases.table.name)
    groups, is_trusted = _checked_groups(log), diagnostics.unseen_by_classifier(log)
    preprocessor = Preprocessor.fit(log, covariates, encoder, image_size)
    inputs = preprocessor(log.cases, log.inputs)
    if (log.labels < 0).any():
        shape = len(log.experts), len(log.classes)
        classifier, cases, chances = fit_with_hidden_labels(
            inputs, log.labels, log.reviews, shape, is_trusted, groups
        )
        return preprocessor, classifier, cases, is_trusted, chances * (log.labels[:, None] < 0)
    classifier, cases = fit_classifier(
        FOR_A_LOG.calibration, inputs, log.labels, len(log.classes), is_trusted, groups
    )
    return preprocessor, classifier, cases, is_trusted, None


def require_takes_priors(method: str, priors: Source | None) -> None:
    able = [name for name, settings in METHODS.items() if settings.reads_priors]
    require(priors is None or method in able, f"{method} cannot use --priors. These can: {', '.join(able)}.")


def read_assessments(
    priors: Source | None, directory: Directory, classes: Sequence[str], labels: np.ndarray, layout: Layout
) -> Assessments:
    if priors is None:
        return Assessments(*np.zeros((2, len(directory.names), len(classes)), np.float32))
    class_shares = np.bincount(labels, minlength=len(classes)) / len(labels)
    return read_priors(priors, directory, classes, class_shares, layout)


def in_first_fold(log: Log) -> np.ndarray:
    """A fifth of the groups, to hold out."""
    return assign_folds(_checked_groups(log)) == 0


def _is_validation(log: Log) -> np.ndarray:
    """The validation split without the groups that reach outside it, if most of it is then left."""
    stated, groups = np.broadcast_to(log.splits == VALIDATION, log.labels.shape), log.cases.groups()
    apart = ~np.isin(groups, groups[~stated])
    return apart if stated.sum() < 2 * apart.sum() and not apart.all() else in_first_fold(log)


def _checked_groups(log: Log) -> np.ndarray:
    groups = log.cases.groups()
    name, count, column = log.cases.table.name, groups.max() + 1, log.cases.optional("group")
    if column is not None and len(groups) >= FEWEST_GROUPS:
        require(
            count >= FEWEST_GROUPS,
            f"{name}: the column {column.name!r} makes {counted(count, 'group')} of the {len(groups):,} "
            "cases. A group, such as one patient's cases, stays on one side of every split, and "
            f"{FEWEST_GROUPS} or more are needed. If the column means something else, give "
            "--group_column=none.",
        )
    require(
        count >= FEWEST_GROUPS,
        f"{name} has {counted(len(groups), 'case')} to learn from. At least {FEWEST_GROUPS} are needed.",
    )
    return groups
