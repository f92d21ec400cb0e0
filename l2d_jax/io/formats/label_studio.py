"""Label Studio's JSON export, as a record for each annotation."""

from collections.abc import Sequence
from typing import Any

from l2d_jax.errors import L2DError, require

Numbered = tuple[int, dict[str, Any]]
_TIMES = ("created_at", "updated_at", "lead_time")


def is_task(record: dict[str, Any]) -> bool:
    annotations = record.get("annotations")
    return (
        isinstance(record.get("data"), dict)
        and isinstance(annotations, list)
        and all(isinstance(annotation, dict) and "result" in annotation for annotation in annotations)
    )


def annotations(tasks: Sequence[Numbered], name: str) -> list[Numbered]:
    """The columns of the CSV export, and `expert`. If there is one tag, `answer` repeats it.

    An annotation that is marked as the ground truth is no review, and goes in the column `ground_truth`.
    """
    rows = []
    for number, task in tasks:
        try:
            done = task.get("annotations") or []
            truths = [_choices(each) for each in done if each.get("ground_truth")]
            truth = {tag: choice for choices in truths for tag, choice in choices.items()}
            require(
                all(choices.items() <= truth.items() for choices in truths),
                f"{name}, record {number}, has ground truths that differ. Keep one.",
            )
            # A task that nobody has done is still a case.
            for review in [each for each in done if not each.get("ground_truth")] or [{}]:
                data, annotator = dict(task["data"]), _annotator(review)
                own = {"task_id" if "id" in data else "id": task.get("id")}
                own |= {"annotator": annotator, "expert": annotator}
                own |= {field: review[field] for field in _TIMES if field in review}
                rows.append((number, data, own, _choices(review), truth))
        except L2DError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise L2DError(f"{name}, record {number}, is not a task as Label Studio exports them.") from error
    tags = list(dict.fromkeys(tag for *_, choices, truth in rows for tag in choices | truth))
    fields = {field for _, _, own, _, _ in rows for field in own}
    records = []
    for number, data, record, choices, truth in rows:
        record |= {tag: choices.get(tag) for tag in tags}
        record |= {"ground_truth" + f".{tag}" * (len(tags) > 1): choice for tag, choice in truth.items()}
        if len(tags) == 1:
            record["answer"] = choices.get(tags[0])
        taken = {*record, *fields.intersection(_TIMES)}
        imported = {f"data.{field}" if field in taken else field: value for field, value in data.items()}
        records.append((number, imported | record))
    return records


def _annotator(annotation: dict[str, Any]) -> Any:
    person = annotation.get("completed_by")
    return person.get("email") or person.get("id") if isinstance(person, dict) else person


def _choices(annotation: dict[str, Any]) -> dict[str, Any]:
    """By tag. A skipped task has none, and several choices stay a list."""
    results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
    chosen = {
        result["from_name"]: [
            " > ".join(choice) if kind == "taxonomy" else choice for choice in result["value"][kind]
        ]
        for result in results
        if (kind := result.get("type")) in ("choices", "taxonomy")
    }
    return {tag: choices[0] if len(choices) == 1 else choices for tag, choices in chosen.items()}
