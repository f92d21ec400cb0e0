"""A Griffe extension that tells the API page what is public, from the two `__init__.pyi` files."""

import ast
import re

import griffe

SHARED_ENTRY = re.compile(r"^ *\w+(, \w+)+: ", re.MULTILINE)  # such as "costs, fee: as for `route`."


class PublicNames(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        core, losses = pkg["core"], pkg["losses"]
        pkg.exports = [name for name in pkg.imports if name != "lazy_exports" and not pkg[name].is_module]
        losses.exports = [name for name in losses.members if name != "surrogates"]
        for topic in core.modules.values():
            topic.exports = [name for name, path in core.imports.items() if path == f"{topic.path}.{name}"]

        # A Model's members are internal, but for those that its docstring names.
        model = pkg["Model"].final_target
        model.members.clear()
        model.decorators.clear()
        model.docstring.value = model.docstring.value.partition("Attributes:")[0]
        _show_fields_alone(pkg["Layout"].final_target)

        for module in (pkg, losses, *core.modules.values()):
            for name in module.exports:
                docstring = module[name].docstring
                if docstring is None:
                    raise ValueError(f"{module.path}.{name} is public, so it needs a docstring.")
                docstring.value = SHARED_ENTRY.sub(_as_one_word, docstring.value)


def _show_fields_alone(layout: griffe.Class) -> None:
    """A field is described by the text of its `Annotated`, which is also its flag's help."""
    entries = []
    for name, member in list(layout.members.items()):
        if member.is_function or "property" in member.labels:
            del layout.members[name]
        elif str(member.annotation).startswith("Annotated"):
            member.annotation, text, *_ = member.annotation.slice.elements
            entries.append(f"  {name}: {ast.literal_eval(text)}")
    layout.docstring.value += "\n\nAttributes:\n" + "\n".join(entries)


def _as_one_word(names: re.Match[str]) -> str:
    """Griffe takes whatever follows an entry's first space for its type."""
    return names[0].replace(", ", ",\N{NO-BREAK SPACE}")
