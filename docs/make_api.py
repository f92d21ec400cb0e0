"""Writes docs/api.md from the docstrings of the public names. Run it as `python docs/make_api.py`."""

import dataclasses
import inspect
import itertools
import re
import sys
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import l2d_jax
from l2d_jax import core, losses

PAGE = Path(__file__).with_name("api.md")
LEAD = """# API reference

This page is made from the docstrings by `python docs/make_api.py`, so edit those. The [glossary](glossary.md)
explains its words.

| namespace | content |
|---|---|
| [`l2d_jax`](#l2d_jax) | the commands and the studies as functions |
| [`l2d_jax.core`](#l2d_jaxcore) | [the papers' mathematics](core.md), with cases first |
| [`l2d_jax.losses`](#l2d_jaxlosses) | the losses with cases last, for [adding one](extending.md) |"""
# A title for each module of the core. Each module's docstring gives its notation.
TOPICS = {
    "surrogates": "Surrogate losses",
    "triage": "Triage",
    "ifd": "Identity-free deferral",
    "ssl": "FixMatch and CoMatch",
    "artificial": "Artificial answers",
    "answers": "Decisions from several answers",
    "scores": "Measures and thresholds",
    "arguments": "Errors",
}
NOT_CONSTRUCTED_BY_USERS = {"Model"}
LINE_LENGTH = 100


def page() -> str:
    return "\n\n".join(block for block in _blocks() if block) + "\n"


def _blocks() -> Iterator[str]:
    yield LEAD
    yield "## l2d_jax"
    for name in l2d_jax.__all__:
        if not inspect.ismodule(public := getattr(l2d_jax, name)):
            yield from _entry("### l2d_jax.", name, public)

    yield "## l2d_jax.core"
    yield from markdown(inspect.getdoc(core))
    for topic, names in itertools.groupby(core.__all__, _topic_of):
        yield f"### {TOPICS[topic]}"
        if topic != "arguments":  # the rest of that module is internal
            yield from markdown(inspect.getdoc(sys.modules[f"l2d_jax.core.{topic}"]))
        for name in names:
            yield from _entry("#### core.", name, getattr(core, name))

    yield "## l2d_jax.losses"
    yield from markdown(inspect.getdoc(losses))
    for name in losses.__all__:
        yield from _entry("### losses.", name, getattr(losses, name))


def _topic_of(name: str) -> str:
    return getattr(core, name).__module__.rpartition(".")[2]


def _entry(heading: str, name: str, public: Any) -> Iterator[str]:
    yield heading + name
    docstring = inspect.getdoc(public) or ""
    if name in NOT_CONSTRUCTED_BY_USERS:  # its fields are internal
        yield from markdown(docstring.partition("Attributes:")[0].strip())
        return
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    if not is_error:
        yield f"```text\n{signature(name, public)}\n```"
    yield from markdown(docstring)
    if public is l2d_jax.Dispatcher:
        yield from _members(public)


def _members(public: type) -> Iterator[str]:
    instance = public.__name__.lower()
    for name, member in vars(public).items():
        if name == "__call__" or not name.startswith("_"):
            written = instance if name == "__call__" else f"{instance}.{name}"
            if not isinstance(member, property):
                written = signature(written, types.MethodType(member, public))
            yield f"```text\n{written}\n```"
            yield from markdown(inspect.getdoc(member))


def signature(name: str, public: Any) -> str:
    """Without the annotations, whose text depends on the versions of Python and of the libraries."""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_default_of(public, parameter))
        for parameter in inspect.signature(public).parameters.values()
    ]
    text = f"{name}{inspect.Signature(parameters)}"
    return textwrap.fill(text, LINE_LENGTH, subsequent_indent=" " * (len(name) + 1), break_on_hyphens=False)


class _Source(str):
    """Stands in a signature without quotes."""

    __repr__ = str.__str__


def _default_of(public: Any, parameter: inspect.Parameter) -> Any:
    default = parameter.default
    if dataclasses.is_dataclass(public):
        factory = public.__dataclass_fields__[parameter.name].default_factory
        default = default if factory is dataclasses.MISSING else factory()
    if dataclasses.is_dataclass(default) and default == type(default)():
        return _Source(f"{type(default).__name__}()")
    return default


def markdown(docstring: str | None) -> Iterator[str]:
    """A block for each paragraph: an example, an indented equation, a section such as `Args:`, or prose."""
    for paragraph in (docstring or "").split("\n\n"):
        title, _, body = paragraph.partition("\n")
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith("    "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        elif title in ("Args:", "Attributes:"):
            yield _table("argument" if title == "Args:" else "attribute", body)
        elif title in ("Returns:", "Raises:"):
            yield f"**{title}** {_prose(' '.join(body.split()))}"
        else:
            yield _prose(paragraph)


def _table(kind: str, body: str) -> str:
    """An entry starts at the section's own indentation, and goes on in the lines indented further."""
    lines = [f"| {kind} | meaning |", "|---|---|"]
    for entry in re.split(r"\n(?=\S)", textwrap.dedent(body)):
        names, _, meaning = " ".join(entry.split()).partition(": ")
        quoted_names = ", ".join(f"`{name}`" for name in names.split(", "))
        lines.append(f"| {quoted_names} | {_prose(meaning).replace('|', '&#124;')} |")
    return "\n".join(lines)


def _prose(text: str) -> str:
    """Outside code, a pair of underscores or stars in a formula would turn into emphasis."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"\*|_(?![^\W_])|(?<![^\W_])_", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
