"""Makes a method of a user's loss, or of their Flax network with its loss and score."""

import contextlib
import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from l2d_jax.core.arrays import Tree, take
from l2d_jax.core.cases import Cases
from l2d_jax.core.reviews import Context
from l2d_jax.core.surrogates import logit_gap_score
from l2d_jax.deferral.method import Batch, Decision, Panel, Training, Traits
from l2d_jax.deferral.methods.adapting import profile, sample_contexts
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.deferral.methods.surrogates import Loss, Score, Surrogate
from l2d_jax.errors import L2DError, require
from l2d_jax.registration import Setting, UserFunction, as_setting, with_settings
from l2d_jax.settings import static
from l2d_jax.training.pytree import pytree_dataclass
from l2d_jax.training.task import Outcome

# Of one expert. A method that takes any of these adapts.
_CONTEXT_INPUTS = (
    "profile",
    "context_labels",
    "context_answers",
    "context_mask",
    "context_log_probs",
    "context_features",
)
_NETWORK_INPUTS = ("features", "log_probs", "num_experts", "train", *_CONTEXT_INPUTS)
_SCORE_INPUTS = ("class_logits", "defer_logits", "log_probs", *_CONTEXT_INPUTS)
_LOSS_INPUTS = ("labels", "correct", "observed", *_SCORE_INPUTS)

Inputs = dict[str, Any]  # by name


class _Parts(NamedTuple):
    network: nn.Module
    network_settings: tuple[str, ...]
    call: UserFunction  # the network's `__call__`
    loss: UserFunction
    score: UserFunction


@pytree_dataclass
class _FixedPanel(Traits):
    """One pass of the network gives the whole panel's deferral logits. The user's code has cases first."""

    parts: ClassVar[_Parts]
    trains_classifier: ClassVar[bool]

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        params, collections = self._init(key, _inputs(cases, len(panel.correct)))
        # The panel's size must be known when it decides too, and only a shape stays static under `jit`.
        return params, {"collections": collections, "experts": jnp.zeros(len(panel.correct))}

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        inputs = _inputs(batch.cases, len(batch.panel.correct))
        inputs, collections = self._forward(training, params, state["collections"], inputs, batch.key)
        loss = self._loss(inputs, batch.cases.labels, batch.panel.correct.T, batch.panel.observed.T)
        return Outcome(loss, state | {"collections": collections})

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        inputs = _inputs(cases, len(state["experts"]))
        inputs, _ = self._forward(training, params, state["collections"], inputs)
        return Decision(inputs["class_logits"].argmax(axis=1), self._score(inputs).T)

    def _configured_network(self) -> nn.Module:
        return self.parts.network.clone(**{name: getattr(self, name) for name in self.parts.network_settings})

    def _init(self, key: Array, inputs: Inputs) -> tuple[Tree, Tree]:
        """The parameters, and Flax's other collections, such as batch statistics."""
        arguments = self.parts.call.arguments(inputs | {"train": False}, self)
        with self.parts.call.blamed():
            variables = self._configured_network().init({"params": key, "dropout": key}, **arguments)
        collections = dict(variables)
        return collections.pop("params", {}), collections

    def _forward(
        self, training: Training, params: Tree, collections: Tree, inputs: Inputs, key: Array | None = None
    ) -> tuple[Inputs, Tree]:
        """The inputs with the network's logits added, and its new collections. It trains if given a key."""
        call, train = self.parts.call, key is not None
        arguments = call.arguments(inputs | {"train": train}, self)
        with call.blamed():
            outputs, collections = self._configured_network().apply(
                {"params": params, **collections},
                rngs={} if key is None else {"dropout": key},
                mutable=list(collections),
                **arguments,
            )
        log_probs = inputs["log_probs"]
        if self.trains_classifier:
            require(
                isinstance(outputs, tuple) and len(outputs) == 2,
                f"Expected the class logits and the deferral logits from {call.role}. If it has only the "
                "second, register it with trains_classifier=False.",
            )
        class_logits, defer_logits = outputs if self.trains_classifier else (log_probs, outputs)
        call.require_shape(class_logits, "class logits", "[case, class]", log_probs.shape)
        cases, experts = len(log_probs), inputs["num_experts"]
        if self.adapts:
            call.require_shape(defer_logits, "one expert's deferral logits", "[case]", (cases,), (cases, 1))
        else:
            call.require_shape(defer_logits, "deferral logits", "[case, expert]", (cases, experts))
        class_logits = class_logits if training.train_classifier else log_probs
        return inputs | {"class_logits": class_logits, "defer_logits": defer_logits}, collections

    def _loss(self, inputs: Inputs, labels: Array, correct: Array, observed: Array) -> Array:
        shape = inputs["defer_logits"].shape
        answers = {"labels": labels, "correct": correct.reshape(shape), "observed": observed.reshape(shape)}
        losses = self.parts.loss(inputs | answers, self)
        self.parts.loss.require_shape(losses, "a loss for each case", "[case]", labels.shape)
        return losses.mean()

    def _score(self, inputs: Inputs) -> Array:
        scores = self.parts.score(inputs, self)
        self.parts.score.require_shape(
            scores, "scores", "like the deferral logits", inputs["defer_logits"].shape
        )
        return scores


@pytree_dataclass
class _Adaptive(_FixedPanel):
    """The user's functions see one expert at a time, so that nobody's score can depend on the others."""

    sampled_experts: int = static(8, 1)  # for each minibatch
    adapts: ClassVar[bool] = True

    def init(self, training: Training, key: Array, cases: Cases, panel: Panel) -> tuple[Tree, Tree]:
        params, collections = self._init(key, _inputs(cases, 1, take(panel.contexts, (0, 0))))

        def class_logits(context: Context) -> Array:
            return self._forward(training, params, collections, _inputs(cases, 1, context))[0]["class_logits"]

        try:
            jax.eval_shape(jax.vmap(class_logits, out_axes=None), take(panel.contexts, 0))
        except ValueError as error:
            raise L2DError(
                f"The class logits of {self.parts.call.role} depend on the expert. The model makes one "
                "prediction for a case, so compute them without the profile and the context."
            ) from error
        return params, collections

    def loss(self, training: Training, params: Tree, state: Tree, batch: Batch) -> Outcome:
        cases, (expert_key, draw_key, dropout_key) = batch.cases, jax.random.split(batch.key, 3)

        def of_expert(context: Context, correct: Array, observed: Array) -> tuple[Array, Tree]:
            inputs, collections = self._forward(
                training, params, state, _inputs(cases, 1, context), dropout_key
            )
            return self._loss(inputs, cases.labels, correct, observed), collections

        sampled = sample_contexts(batch, self.sampled_experts, expert_key, draw_key)
        losses, collections = jax.vmap(of_expert)(*sampled)
        averaged = jax.tree.map(lambda values: values.mean(axis=0).astype(values.dtype), collections)
        return Outcome(losses.mean(), averaged)

    def decide(
        self, training: Training, params: Tree, state: Tree, cases: Cases, context: Context | None
    ) -> Decision:
        def forward(expert: Context) -> Inputs:
            return self._forward(training, params, state, _inputs(cases, 1, expert))[0]

        # Not by `vmap`, under which the network's hidden layers would grow with the number of experts.
        scores = jax.lax.map(lambda expert: self._score(forward(expert)).ravel(), context)
        return Decision(forward(take(context, 0))["class_logits"].argmax(axis=1), scores)


def _inputs(cases: Cases, experts: int, context: Context | None = None) -> Inputs:
    inputs = {"features": cases.features, "log_probs": cases.log_probs, "num_experts": experts}
    if context is None:
        return inputs
    return inputs | {
        "profile": profile(context).moments,
        "context_labels": context.cases.labels,
        "context_answers": context.answers,
        "context_mask": context.observed,
        "context_log_probs": context.cases.log_probs,
        "context_features": context.cases.features,
    }


def _logit_gap(class_logits: Array, defer_logits: Array) -> Array:
    return logit_gap_score(class_logits.T, defer_logits.T).T


def register_loss(name: str, loss: Loss, *, score: Score | None = None) -> None:
    """Makes a loss a method that any study can name. Registering a name again replaces it.

    Args:
      name: letters, digits and underscores, and not the name of a built-in method.
      loss: `loss(class_logits, defer_logits, labels, correct, observed)` gives one value a case, as in
        `l2d_jax.losses`. Keyword-only arguments with numeric defaults become settings that can be swept.
      score: maps the class and deferral logits to scores [expert, case] that rank cases for deferral.
        By default, the deferral logit less the largest class logit.
    """
    require(callable(loss), f"Give a function as the loss {name}, not {type(loss).__name__}.")
    settings = {}
    for setting, parameter in inspect.signature(loss).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            require(
                isinstance(parameter.default, int | float),
                f"The loss's setting {setting!r} needs a number as its default.",
            )
            settings[setting] = Setting(float, float(parameter.default), is_traced=True)
    functions = {"per_case": staticmethod(loss), "score": staticmethod(score or Surrogate.score)}
    METHODS.add(name, pytree_dataclass(with_settings(Surrogate, f"the loss {name}", settings, **functions))())


def register_method(
    name: str,
    network: nn.Module | type[nn.Module],
    loss: Callable[..., Array],
    *,
    score: Callable[..., Array] | None = None,
    trains_classifier: bool = True,
) -> None:
    """Makes a Flax network and a loss a method for the studies and `fit`. Registering again replaces it.

    Each function takes the inputs that its parameters name, with cases first, so the losses and scores of
    `l2d_jax.core` serve as they are. docs/extending.md lists the inputs. The network's fields and the other
    parameters become settings, where their defaults are numbers, booleans or strings.

    Args:
      name: letters, digits and underscores, and not the name of a built-in method.
      network: a module or its class. From inputs such as `features`, `log_probs` and `num_experts`, it
        returns class logits [case, class] and deferral logits [case, expert]. If a function takes `profile`
        or a `context_` input, the method serves unseen experts, one at a time, and those logits are [case].
      loss: from `class_logits`, `defer_logits`, `labels`, `correct` and `observed`, gives one value a case.
      score: from the logits, gives scores that rank cases for deferral, in the deferral logits' shape. By
        default, the deferral logit less the largest class logit.
      trains_classifier: if false, the network returns only the deferral logits, and the classifier stays.
    """
    who = f"the method {name}"
    network = _as_instance(network, who)
    fields = _settings_of(network)
    parts = _Parts(
        network,
        tuple(fields),
        UserFunction.of(f"the network of {who}", network.__call__, _NETWORK_INPUTS),
        UserFunction.of(f"the loss of {who}", loss, _LOSS_INPUTS, trace_floats=True),
        UserFunction.of(f"the score of {who}", score or _logit_gap, _SCORE_INPUTS, trace_floats=True),
    )
    wanted = {*parts.call.inputs, *parts.loss.inputs, *parts.score.inputs}
    require(
        "observed" in wanted or "correct" not in wanted,
        f"The loss of {who} takes `correct` without `observed`, and would count a missing answer as wrong.",
    )
    adapts = not wanted.isdisjoint(_CONTEXT_INPUTS)
    reads_answers = "correct" in wanted or not adapts
    method = with_settings(
        _Adaptive if adapts else _FixedPanel,
        who,
        fields,
        parts.call.settings,
        parts.loss.settings,
        parts.score.settings,
        parts=parts,
        trains_classifier=trains_classifier,
        reads_answers=reads_answers,
        reads_context_features=reads_answers or "context_features" in wanted,
        reads_priors="profile" in wanted,
    )
    METHODS.add(name, pytree_dataclass(method)())


def _as_instance(network: nn.Module | type[nn.Module], who: str) -> nn.Module:
    if isinstance(network, type) and issubclass(network, nn.Module):
        try:
            network = network()
        except TypeError as error:
            raise L2DError(
                f"Give each field of the network of {who} a default, or register an instance: {error}"
            ) from error
    require(
        isinstance(network, nn.Module) and callable(network),
        f"The network of {who} must be a flax.linen.Module with a __call__, not {type(network).__name__}.",
    )
    return network


def _settings_of(network: nn.Module) -> Mapping[str, Setting]:
    """None is traced, since Flax's layers branch on numbers such as a dropout rate."""
    annotations = {field.name: field.type for field in dataclasses.fields(network) if field.init}
    with contextlib.suppress(Exception):  # an annotation in quotes may name what was never imported
        annotations |= {
            n: hint for n, hint in typing.get_type_hints(type(network)).items() if n in annotations
        }
    settings = {
        name: as_setting(getattr(network, name), annotation)
        for name, annotation in annotations.items()
        if name not in ("parent", "name")
    }
    return {name: setting for name, setting in settings.items() if setting}
