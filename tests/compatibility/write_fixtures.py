"""Has a release store models, a dispatcher's counts and workdirs, which later code must go on opening.

    git worktree add ../release f89e09e
    pip install --no-deps --target ../release-site ../release
    PYTHONPATH=../release-site python tests/compatibility/write_fixtures.py tests/compatibility/f89e09e

Fixtures are never written again: a later release gets a folder of its own. The logs and the blood cells are
made up, every expert is simulated, and the limited-expert study reads the digits that scikit-learn ships.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import l2d_jax
from l2d_jax.training.checkpoints import Checkpoints

CLASSES = np.array(["cat", "dog", "émeu"])
SKILL = {"a": (0.95, 0.5, 0.5), "b": (0.5, 0.95, 0.5), "007": (0.5, 0.5, 0.95)}
PROBABILITIES = {"probabilities": "probabilities.csv"}

# For each model: the input of every command, and the other arguments of `fit`.
MODELS = {
    "with_times": (PROBABILITIES, {"reviews": "timed_reviews.csv", "priors": "priors.csv"}),
    "without_labels": (PROBABILITIES, {"layout": l2d_jax.Layout(label_column="none")}),
    "with_columns": ({}, {"feature_columns": ["w", "x", "y", "channel"], "covariates": "age"}),
    "ifd_with_columns": (PROBABILITIES, {"feature_columns": ["w", "channel"], "method": "ifd"}),
}
NARROW = 8  # the width of every network, which keeps the fixtures small

STEPS = 40
SHARED = {
    "seeds": (0, 1),
    "encoder.name": "pixels",
    "views.source": "features",
    "embedding.width": NARROW,
    "embedding.batch_size": 32,
    "embedding.optimizer.steps": STEPS,
    "embedding.optimizer.learning_rate": 0.02,
    "predictor.embedding_fixmatch.optimizer.steps": STEPS,
    "predictor.embedding_fixmatch.optimizer.average": 0.9,
    "predictor.embedding_fixmatch.labelled_batch": 16,
    "predictor.embedding_fixmatch.unlabelled_batch": 16,
    "predictor.embedding_fixmatch.threshold": 0.6,
    "deferral.batch_size": 32,
    "deferral.optimizer.steps": STEPS,
    "deferral.optimizer.learning_rate": 0.01,
    "engine.log_steps": STEPS // 2,
    "engine.checkpoint_seconds": 0.0,
}
LIMITED = SHARED | {
    "dataset": "digits",
    "most_cases": 200,
    "experts": ("H60",),
    "labels_per_class": (8,),
    "predictors": ("embedding_fixmatch", "class_rate"),
    "artificial": ("hard", "soft"),
    "methods": ("softmax", "confidence"),
    "method.softmax.alpha": (0.5, 1.0),
    "tune": ("method.softmax.alpha",),
    "routing.budget": (1.0, 0.2),
}
POPULATION = SHARED | {
    "experts": ("variable",),
    "specialists.training": 3,
    "specialists.pool": 2,
    "context_per_class": (5,),
    "context_draws": 1,
    "query_share": (1.0, 0.3),
    "query_predictor": "embedding_fixmatch",
    "predictor.embedding_fixmatch.threshold": (0.6, 0.7),
    "methods": ("bayes", "ifd", "pop_qi", "one_vs_all"),
    **{f"method.{name}.width": NARROW for name in ("ifd", "pop_qi")},
}
WORKDIRS = {"limited": ("limited", LIMITED), "population": ("population", POPULATION)}


def write_json(path, content):
    text = json.dumps(content, indent=1, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def write_data():
    """Ninety cases to learn from, and sixty to test on."""
    random, count = np.random.default_rng(0), 150
    labels = random.integers(3, size=count)
    features = 1.1 * np.eye(3, 4)[labels] + random.standard_normal((count, 4))
    ids = pd.Index([f"{number:03}" for number in range(count)], name="case")
    about = {
        "label": CLASSES[labels],
        "split": np.where(np.arange(count) < 90, "train", "test"),
        "channel": random.choice(["mail", "phone"], count),
        "age": random.integers(20, 80, count),
    }
    pd.DataFrame(about, ids).join(pd.DataFrame(features, ids, list("wxyz")).round(3)).to_csv("cases.csv")
    probabilities = special.softmax(1.1 * features[:, :3], axis=1)
    pd.DataFrame(probabilities, ids, CLASSES).round(4).to_csv("probabilities.csv")

    def reviews(expert, skill, share):
        right = random.random(count) < np.array(skill)[labels]
        answers = CLASSES[np.where(right, labels, (labels + random.integers(1, 3, count)) % 3)]
        return pd.DataFrame({"expert": expert, "answer": answers}, ids)[random.random(count) < share]

    def timed(log):
        return log.assign(time=pd.Timestamp("2026-01-01") + pd.to_timedelta(log.index.astype(int), "D"))

    log = pd.concat(reviews(expert, skill, 0.9) for expert, skill in SKILL.items())
    log.to_csv("reviews.csv")
    log.query("expert == 'a'").iloc[::2].to_csv("answers_so_far.csv")
    steady, collapsed = reviews("tired", (1, 1, 0.9), 1)[:45], reviews("tired", (0.1, 0.1, 0.1), 1)[45:]
    timed(pd.concat([log, steady, collapsed])).to_csv("timed_reviews.csv")
    timed(reviews("newcomer", (0.6, 0.9, 0.9), 0.3)).to_csv("newcomer.csv")
    Path("priors.csv").write_text("expert,accuracy,weight\nb,0.8,6\n")
    Path("rota.csv").write_text("expert,capacity,cost\na,9,0\nb,9,0.01\n007,12,0\n")
    Path("costs.csv").write_text("label,decision,cost\ncat,dog,4\n")

    images = {}
    patterns = random.uniform(96, 160, (4, 4, 4, 3))
    for split, per_class in {"train": 30, "val": 15, "test": 25}.items():
        kinds = random.permutation(np.repeat(np.arange(4), per_class))
        noise = random.normal(0, 70, (len(kinds), 4, 4, 3))
        images[f"{split}_images"] = (patterns[kinds] + noise).clip(0, 255).astype(np.uint8)
        images[f"{split}_labels"] = kinds[:, None].astype(np.uint8)
    np.savez("bloodmnist.npz", **images)


def write_model(folder, inputs, options):
    options = {"reviews": "reviews.csv"} | options
    l2d_jax.save_model(l2d_jax.fit("cases.csv", **inputs, **options), folder / "model")
    model = l2d_jax.load_model(folder / "model")

    def write(name, command, model, *reviews, **terms):
        command(model, "cases.csv", *reviews, **inputs, **terms).round(6).to_csv(folder / name, index=False)

    write_json(folder / "input.json", inputs)
    write("routes.csv", l2d_jax.route, model)
    write("onboarded.csv", l2d_jax.route, l2d_jax.onboard(model, "cases.csv", "newcomer.csv", **inputs))
    if model.method == "bayes":
        write("priced.csv", l2d_jax.route, model, costs="costs.csv", rota="rota.csv")
        write("decisions.csv", l2d_jax.decide, model, "answers_so_far.csv", costs="costs.csv")
    if options["reviews"] == "timed_reviews.csv":
        evaluation = l2d_jax.evaluate(
            model, "cases.csv", "reviews.csv", **inputs, slices="channel", target_error=0.4
        )
        write_json(folder / "evaluation.json", evaluation)


def write_dispatcher(folder, model):
    """Its counts after sixty cases, and the rows that it gave for the others."""
    dispatcher = l2d_jax.Dispatcher(model, budget=0.2, rota="rota.csv")
    cases = pd.read_csv("probabilities.csv", index_col="case", dtype={"case": str})
    rows = []
    for case, probabilities in cases.iterrows():
        if len(rows) == 60:
            folder.mkdir()
            dispatcher.save(folder / "counts.json")
        rows.append(dispatcher(probabilities, case=case))
    pd.DataFrame(rows[60:]).round(6).to_csv(folder / "rows.csv", index=False)


def write_workdir(folder, study, settings):
    """Seed 0 is finished. Seed 1 has no record, and each of its stages stands at its first checkpoint."""
    workdir, save, final_norms = folder / "workdir", Checkpoints.save, {}

    def save_unless_it_finishes_seed_1(self, names, step, leaves):
        stage = self._folder.relative_to(workdir / "checkpoints").as_posix()
        if step == STEPS // 2 or "seed=0" in next(iter(names)):
            return save(self, names, step, leaves)
        for row, name in enumerate(names):
            norms = [float(f"{np.linalg.norm(leaf[row]):.4g}") for leaf in leaves]
            final_norms[f"{stage}: {name}"] = " ".join(map(str, norms))

    config = l2d_jax.base_config(study)
    config.update_from_flattened_dict(settings | {"data_dir": "."})
    with mock.patch.object(Checkpoints, "save", save_unless_it_finishes_seed_1):
        l2d_jax.run(config, workdir)
    write_json(folder / "config.json", {"study": study, "settings": settings})
    write_json(folder / "final_norms.json", final_norms)
    (workdir / "results.csv").rename(folder / "results.csv")
    for path in [*workdir.glob("predictions/*")]:
        if pd.read_parquet(path)["seed"].eq(1).all():
            path.unlink()
            (workdir / "weights" / path.name).with_suffix(".safetensors").unlink()
    for record in json.loads((workdir / "config.json").read_text())["runs"]["1"]:
        (workdir / "records" / f"{record}.json").unlink()
    for name in ("report.html", "tables.md", "tables.tex"):
        (workdir / name).unlink()
    for name in ("tensorboard", ".locks"):
        shutil.rmtree(workdir / name)


def main(out):
    (out / "data").mkdir(parents=True)
    os.chdir(out / "data")
    write_data()
    for name, (study, settings) in WORKDIRS.items():
        write_workdir(out / "workdirs" / name, study, settings)
    for name, recipe in MODELS.items():
        write_model(out / "models" / name, *recipe)
    write_dispatcher(out / "dispatcher", out / "models/with_times/model")
    for path in [*out.rglob("commit_success.txt"), *out.rglob(".lock")]:  # the first holds an absolute path
        path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["L2D_CACHE_DIR"] = cache
        main(Path(sys.argv[1]).resolve())
