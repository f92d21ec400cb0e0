"""Imports point down the list of layers."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "l2d_jax"
# Any package may use these.
PLUMBING = {
    *("errors", "exports", "files", "lazy_images", "locking", "notices"),
    *("progress", "randomness", "registration", "settings"),
}
LAYERS = (
    *("cli", "studies", "evaluation", "team", "report", "deferral", "expertise", "bayes", "routing"),
    *("embedding", "training", "networks", "backend", "datasets", "io", "core"),
)


def imported_parts(path):
    """The packages and top-level modules of l2d_jax that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{name}" for name in names]
        yield from (name.split(".")[1] for name in names if name.startswith("l2d_jax."))


def test_the_list_names_every_package():
    assert sorted(LAYERS) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_a_package_imports_only_those_below_it():
    for depth, layer in enumerate(LAYERS):
        allowed = set(LAYERS[depth:]) | PLUMBING
        for path in (PACKAGE / layer).rglob("*.py"):
            assert set(imported_parts(path)) <= allowed, path


def test_the_plumbing_imports_no_package():
    for name in PLUMBING:
        assert set(imported_parts(PACKAGE / f"{name}.py")) <= PLUMBING, name
