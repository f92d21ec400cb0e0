import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

import l2d_jax
from l2d_jax import L2DError, Layout
from l2d_jax.deferral.methods.registry import METHODS
from l2d_jax.networks import pretrained
from l2d_jax.team import fitting
from tests.networks.test_pretrained import timm_resnet
from tests.samples import slow_but
from tests.team.world import CLASSES, PAST, SKILL, TODAY, make_world

ALONE = TODAY.posterior.max(axis=1).mean()


def fit_and_route(cases=PAST.cases, reviews=PAST.reviews, **options):
    model = l2d_jax.fit(cases, reviews, probabilities=PAST.probabilities, **options)
    return l2d_jax.route(model, probabilities=TODAY.probabilities)


def test_the_team_nears_the_bayes_optimum_and_knows_its_own_accuracy(routes):
    accuracy = TODAY.true_accuracy(routes)
    assert TODAY.best_accuracy - 0.005 < accuracy > ALONE + 0.1
    assert routes[["p_model", "p_expert"]].max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)


def test_the_seed_sets_the_draws_of_a_method_that_takes_gradient_steps():
    first, again, other = (fit_and_route(method="softmax", seed=seed)["margin"] for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)


def test_features_alone_are_enough():
    model = l2d_jax.fit(PAST.cases, PAST.reviews, features=PAST.features)
    routes = l2d_jax.route(model, features=TODAY.features.iloc[:, ::-1])
    assert TODAY.true_accuracy(routes) > TODAY.best_accuracy - 0.015


def test_a_biased_classifier_is_recalibrated():
    def biased(world):
        skewed = world.posterior**3 * [30, 1, 0.1]
        return skewed / skewed.sum(axis=1, keepdims=True)

    layout = Layout(classes=CLASSES)
    model = l2d_jax.fit(PAST.cases, PAST.reviews, probabilities=biased(PAST), layout=layout)
    routes = l2d_jax.route(model, probabilities=biased(TODAY), budget=0)
    assert (biased(TODAY).argmax(axis=1) == TODAY.posterior.argmax(axis=1)).mean() < 0.7
    assert TODAY.true_accuracy(routes) > ALONE - 0.015


def test_routes_depend_on_neither_the_order_of_rows_nor_any_name(routes):
    classes, experts = {"cat": "z", "dog": "3", "émeu": "NA"}, {"a": "y", "b": "x", "007": "w"}

    def changed(table):
        table = table.replace({"label": classes, "answer": classes, "expert": experts})
        return table.rename(columns=classes).sample(frac=1, random_state=0).iloc[:, ::-1]

    model = l2d_jax.fit(changed(PAST.cases), changed(PAST.reviews), probabilities=changed(PAST.probabilities))
    after = l2d_jax.route(model, probabilities=changed(TODAY.probabilities))
    assert list(after["case"]) == list(changed(TODAY.probabilities)["case"])
    expected = routes.replace({"expert": experts, "prediction": classes})
    pd.testing.assert_frame_equal(after.sort_values("case", ignore_index=True), expected, check_exact=True)


def test_arrays_give_what_tables_give(routes):
    def numbered(table):
        return table.replace(dict(zip(CLASSES, "012", strict=True))).astype(float)

    wide = PAST.reviews.pivot(index="case", columns="expert", values="answer").reindex(PAST.cases["case"])
    labels = numbered(PAST.cases["label"]).to_numpy(int)
    model = l2d_jax.fit(labels, numbered(wide).to_numpy(), probabilities=PAST.posterior)
    assert sorted(model.classes) == sorted(model.experts) == ["0", "1", "2"]
    with pytest.raises(L2DError, match="new to the model"):
        l2d_jax.onboard(model, labels[50:], numbered(wide).to_numpy()[50:], probabilities=PAST.posterior[50:])
    # Ids sort in another way, so the folds differ.
    after = l2d_jax.route(model, probabilities=TODAY.posterior)
    chosen = after["expert"].replace(dict(zip("012", wide, strict=True)))
    assert (chosen.fillna("") == routes["expert"].fillna("")).mean() > 0.9


def test_test_cases_are_never_learnt_from(routes):
    extra = make_world(2, 200, {"a": (0, 0, 0)})
    cases = pd.concat([PAST.cases.assign(split="train"), extra.cases.assign(split="test")])
    probabilities = pd.concat([PAST.probabilities, extra.probabilities])
    model = l2d_jax.fit(cases, pd.concat([PAST.reviews, extra.reviews]), probabilities=probabilities)
    assert l2d_jax.route(model, probabilities=TODAY.probabilities).equals(routes)


def test_a_small_and_gappy_log_fits(warnings):
    world = make_world(3, 40, answered=1)
    one_each = world.reviews.sample(frac=1, random_state=0).drop_duplicates("case")[:25]
    wide = one_each.pivot(index="case", columns="expert", values="answer").assign(silent=None)
    probabilities = world.probabilities.round(1).assign(never=0.0)
    probabilities["never"] = 0.999 - probabilities[CLASSES].sum(axis=1).clip(upper=0.999)
    probabilities[CLASSES] /= probabilities[CLASSES].sum(axis=1).clip(lower=0.999).to_numpy()[:, None]
    model = l2d_jax.fit(world.cases, wide, probabilities=probabilities)
    routes = l2d_jax.route(model, probabilities=TODAY.probabilities.assign(never=0))
    assert "silent" in model.experts and "never" in model.classes and "'never'" in " ".join(warnings)
    assert routes[["p_model", "p_expert"]].stack().between(0, 1).all()
    assert (routes["prediction"] == TODAY.cases["label"]).mean() > ALONE - 0.1


def test_a_covariate_shows_when_a_reviewer_is_right():
    def at_night(world):
        return world.cases.assign(shift=np.resize(["day", "night"], 600))

    cases = at_night(PAST)
    answers = cases["label"].where(cases["shift"] == "night", PAST.cases["label"].to_numpy()[::-1])
    reviews = pd.DataFrame({"case": cases["case"], "owl": answers})
    model = l2d_jax.fit(cases, reviews, probabilities=PAST.probabilities, covariates="shift")
    routes = l2d_jax.route(model, at_night(TODAY), probabilities=TODAY.probabilities)
    np.testing.assert_allclose(
        routes["expert"].notna().to_numpy().reshape(-1, 2).mean(axis=0), [0, 1], atol=0.1
    )
    with pytest.raises(L2DError, match="needs the column 'shift'"):
        l2d_jax.route(model, probabilities=TODAY.probabilities)


@pytest.mark.parametrize(
    "method",
    slow_but(("softmax", "confidence", "ifd", "pop_qi"), [name for name in METHODS if name != "bayes"]),
)
def test_every_other_method_routes_on_the_scale_of_margins_and_is_stored_whole(method, monkeypatch, tmp_path):
    """The classifier is sure of every other case, so neither never nor always deferring will do."""
    monkeypatch.setattr(fitting, "STEPS", 150)
    monkeypatch.setattr(fitting, "LEARNING_RATES", (0.01,))
    if method.startswith("pop"):
        monkeypatch.setitem(METHODS, method, METHODS[method].replace(width=16))
    good = {"a": (0.8,) * 3}
    # Triage and the threshold choose no reviewer, and IFD defers only in a reviewer's best class.
    skill = {"triage": good, "confidence": good, "ifd": SKILL}.get(method, good | {"b": (0.4,) * 3})
    past, today = (make_world(seed, skill=skill, signal=(0.3, 3)) for seed in (0, 1))
    model = l2d_jax.fit(past.cases, past.reviews, probabilities=past.probabilities, method=method)
    routes = l2d_jax.route(model, probabilities=today.probabilities)
    p_model, p_experts = today.posterior.max(axis=1), today.posterior @ np.transpose(list(skill.values()))
    never, best = p_model.mean(), np.maximum(p_model, p_experts.max(axis=1)).mean()
    accuracy, bar = today.true_accuracy(routes, skill), never + 0.6 * (best - never)
    assert max(never, p_experts.mean(axis=0).max()) < bar < accuracy
    assert routes["margin"].clip(0).mean() == pytest.approx(accuracy - never, abs=0.1)
    l2d_jax.save_model(model, tmp_path)
    assert l2d_jax.route(tmp_path, probabilities=today.probabilities).equals(routes)


def test_a_model_stores_the_scale_of_deep_images_and_so_tells_dim_from_bright(tmp_path):
    random, (encoder, folder) = np.random.default_rng(0), (tmp_path / "encoder", tmp_path / "images")
    encoder.mkdir(), folder.mkdir()
    safetensors.numpy.save_file(timm_resnet(random, False)[0], encoder / "model.safetensors")
    world, pattern = make_world(4, 60), random.integers(300, 400, size=(12, 9))
    for case, label in world.cases.to_numpy():
        brightness = 1 + 4 * list(CLASSES).index(label) + random.random() / 4
        Image.fromarray((pattern * brightness).astype(np.uint16)).save(folder / f"{case}.png")
    model = l2d_jax.fit(world.cases, world.reviews, images=folder, encoder=str(encoder), image_size=32)
    l2d_jax.save_model(model, tmp_path / "model")
    dim = world.cases[world.cases["label"] == CLASSES[0]]
    assert (l2d_jax.route(tmp_path / "model", dim[["case"]], images=folder)["prediction"] == CLASSES[0]).all()


def test_images_go_through_an_encoder_whose_weights_must_not_change(tmp_path):
    random, (encoder, folder) = np.random.default_rng(0), (tmp_path / "encoder", tmp_path / "images")
    encoder.mkdir(), folder.mkdir()
    safetensors.numpy.save_file(timm_resnet(random, False)[0], encoder / "model.safetensors")
    world = make_world(4, 60)
    for case, label in world.cases.to_numpy():
        pixels = 200 * (label == CLASSES) + random.integers(50, size=(12, 9, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{case}.png")
    model = l2d_jax.fit(world.cases, world.reviews, images=folder, encoder=str(encoder), image_size=32)
    assert (l2d_jax.route(model, images=folder)["prediction"] == world.cases["label"]).mean() > 0.9
    images = np.stack([Image.open(folder / f"{case}.png") for case in world.cases["case"]])[::-1]
    of_array = l2d_jax.fit(
        world.cases[::-1], world.reviews, images=images, encoder=str(encoder), image_size=32
    )
    predictions = l2d_jax.route(of_array, images=images)["prediction"]
    assert list(predictions[::-1]) == list(l2d_jax.route(model, images=folder)["prediction"])
    with pytest.raises(L2DError, match="images has 59 rows for 60 cases"):
        l2d_jax.route(model, world.cases, images=images[1:])
    routes, by_file, by_array = (
        l2d_jax.route(model, images=folder).set_index("case"),
        l2d_jax.Dispatcher(model, images=folder),
        l2d_jax.Dispatcher(model),
    )
    shutil.copy(folder / "4-0003.png", tmp_path / "images/new.png")
    with mock.patch.object(pretrained, "load_pretrained", None):
        rows = [
            by_file(case="4-0003"),
            by_file(columns={"Image": "new.png"}),
            by_array(image=Image.open(folder / "4-0003.png")),
        ]
    assert [row["margin"] for row in rows] == pytest.approx([routes["margin"]["4-0003"]] * 3, abs=1e-3)
    with pytest.raises(L2DError, match="fitted with images"):
        by_array(case="4-0003")
    (folder / "4-0007.png").write_text("not an image")
    with pytest.raises(L2DError, match=r"4-0007\.png cannot be read"):
        l2d_jax.route(model, images=folder)
    safetensors.numpy.save_file(timm_resnet(random, False)[0], encoder / "model.safetensors")
    with pytest.raises(L2DError, match="not those that the model was fitted with"):
        l2d_jax.route(model, images=folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bays"}, "no method named 'bays'"),
        ({"method": "triage"}, "one expert"),
        ({"covariates": "label"}, "label cannot be a covariate"),
        ({"covariates": "age"}, "no column 'age'"),
        ({"cases": PAST.cases[:5]}, "At least 10"),
        ({"cases": PAST.cases.assign(group=["a", "b"] * 300)}, "'group' makes 2 groups.*--group_column=none"),
        ({"cases": PAST.cases.assign(split="test")}, "only test cases"),
        ({"method": "softmax", "priors": "priors.csv"}, "cannot use --priors.*ifd"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(L2DError, match=message):
        fit_and_route(**options)
