"""What a study would do, found without training or encoding anything."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

from l2d_jax.backend import platform
from l2d_jax.datasets.dataset import Dataset
from l2d_jax.embedding.cache import count_cached
from l2d_jax.embedding.encoder import PIXELS, Encoder
from l2d_jax.networks.pretrained import needs_download
from l2d_jax.notices import counted
from l2d_jax.studies import costs
from l2d_jax.studies.plan import PlannedRun, PlannedTraining, embeddings_of, trainings_of
from l2d_jax.studies.runner import prepare
from l2d_jax.studies.sharing import multiply_adds, share_out
from l2d_jax.studies.study import Study
from l2d_jax.studies.workdir.directory import Workdir
from l2d_jax.training.checkpoints import Checkpoints

_MB = 2**20


def describe_study(study: Study, workdir: str | None, workers: int = 1) -> str:
    folder = Workdir(workdir) if workdir else None
    study, data, plan, _ = prepare(study, folder)
    platform.log_devices(study.engine.devices)
    finished = {*folder.records.finished(plan), *folder.carried_over(study, plan)} if folder else set()
    needed = (part for each in embeddings_of(plan) for part in each.trainings)
    first = list(dict.fromkeys(needed)) if data.has_features else []
    trainings = first + trainings_of(plan)
    steps = sum(training.cost.steps for training in trainings)
    sections = [
        f"{counted(len(plan), 'run')} on {counted(len(study.seeds), 'seed')}, with {steps:,} steps of "
        f"training. {len(finished):,} of the runs are finished.",
        _stages(trainings, {training.stage for training in first}, folder),
        "Work and memory are estimates from the settings. Memory is for one training, besides the data.",
    ]
    if data.images is not None:
        sections += _data(study, data)
    if workers > 1:
        sections += _shares(share_out(plan, workers), finished)
    return "\n\n".join(sections)


def _stages(trainings: Sequence[PlannedTraining], common: set[str], folder: Workdir | None) -> str:
    saved = {
        stage: Checkpoints(folder.checkpoints / stage).steps() if folder else {}
        for stage in {training.stage for training in trainings}
    }
    by_name = collections.defaultdict(list)
    for training in trainings:
        by_name[training.kind].append(training)
    rows = []
    for name, alike in by_name.items():
        common_work = {each.stage: each.cost.common_multiply_adds for each in alike}
        work = sum(each.cost.multiply_adds for each in alike) + sum(common_work.values())
        rows.append(
            {
                "stage": name,
                "done by": "one worker a seed" if alike[0].stage in common else "all workers",
                "trainings": len(alike),
                "steps": sum(each.cost.steps for each in alike),
                "steps saved": sum(saved[each.stage].get(each.name, 0) for each in alike),
                "multiply-adds": work,
                "memory, MB": int(np.ceil(max(each.cost.bytes for each in alike) / _MB)),
                "on a GPU": int(np.ceil(max(each.cost.accelerator_bytes for each in alike) / _MB)),
            }
        )
    return _table(rows)


def _data(study: Study, data: Dataset) -> list[str]:
    wanted = {("plain", 0): data.images}
    viewed = data.images[: study.views.count(data.sizes[0])]
    views = [(view, draw) for view in study.needed_views for draw in range(study.views.draws)]
    if study.views.source == "images":
        wanted |= dict.fromkeys(views, viewed)
    # A fine-tuned encoder is known only once it is trained, and weights are not downloaded for a dry run.
    is_known = not study.fine_tuning.enabled and (
        study.encoder.name == PIXELS or not needs_download(study.encoder.name)
    )
    encoder = Encoder(study.encoder) if is_known else None
    rows = [
        {
            "view to encode": f"{view}, draw {draw}" if draw else view,
            "images": len(images),
            "cached": count_cached(study.cache / "features", encoder, images, view, draw)
            if encoder
            else "not known",
        }
        for (view, draw), images in wanted.items()
    ]
    memory = (
        f"The images take {data.images.nbytes / _MB:,.0f} MB unpacked, and a seed's embeddings about "
        f"{costs.embedded_bytes(study, data) / _MB:,.0f} MB."
    )
    anew = study.fine_tuning.enabled and study.fine_tuning.each_seed
    return [_table(rows), memory + " Each seed encodes them anew, once fine-tuned." * anew]


def _shares(shares: Sequence[Sequence[PlannedRun]], finished: set[str]) -> list[str]:
    loads = np.array([multiply_adds(share) for share in shares])
    relative = loads / loads.mean()
    rows = [
        {
            "worker": worker,
            "seeds": ", ".join(map(str, dict.fromkeys(run.seed for run in share))),
            "runs": len(share),
            "finished": sum(run.name in finished for run in share),
            "steps": sum(training.cost.steps for training in trainings_of(share)),
            "work, of the mean": f"{relative[worker]:.0%}",
        }
        for worker, share in enumerate(shares)
    ]
    return [_table(rows), f"A worker has {relative.min():.0%} to {relative.max():.0%} of the mean work."]


def _table(rows: list[dict[str, Any]]) -> str:
    return tabulate(rows, "keys", intfmt=",", floatfmt=".2g")
