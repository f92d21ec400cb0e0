"""Label Studio's JSON export, as a record for each annotation."""

from collections.abc import Sequence
from typing import Any

from l2d_jax.errors import L2DError

Numbered = tuple[int, dict[str, Any]]


def is_task(record: dict[str, Any]) -> bool:
    annotations = record.get("annotations")
    return (
        isinstance(record.get("data"), dict)
        and isinstance(annotations, list)
        and all(isinstance(annotation, dict) and "result" in annotation for annotation in annotations)
    )


def annotations(tasks: Sequence[Numbered], name: str) -> list[Numbered]:
    """The columns of the CSV export, and `expert`. If there is one `Choices` tag, `answer` repeats it."""
    rows = []
    for number, task in tasks:
        try:
            for annotation in task.get("annotations") or [{}]:  # a task that nobody has done is still a case
                rows.append(
                    (number, task.get("id"), dict(task["data"]), _annotator(annotation), _choices(annotation))
                )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise L2DError(f"{name}, record {number}, is not a task as Label Studio exports them.") from error
    tags = list(dict.fromkeys(tag for *_, choices in rows for tag in choices))
    records = []
    for number, task_id, data, annotator, choices in rows:
        record = {"task_id" if "id" in data else "id": task_id, "annotator": annotator, "expert": annotator}
        record |= {tag: choices.get(tag) for tag in tags}
        if len(tags) == 1:
            record["answer"] = choices.get(tags[0])
        imported = {f"data.{field}" if field in record else field: value for field, value in data.items()}
        records.append((number, imported | record))
    return records


def _annotator(annotation: dict[str, Any]) -> Any:
    person = annotation.get("completed_by")
    return person.get("email") or person.get("id") if isinstance(person, dict) else person


def _choices(annotation: dict[str, Any]) -> dict[str, Any]:
    """By tag. A skipped task has none, and several choices stay a list."""
    results = [] if annotation.get("was_cancelled") else annotation.get("result") or []
    chosen = {
        result["from_name"]: result["value"]["choices"]
        for result in results
        if result.get("type") == "choices"
    }
    return {tag: choices[0] if len(choices) == 1 else choices for tag, choices in chosen.items()}
