import subprocess
import sys

import pytest

import l2d_jax
from tests.samples import ROOT


def packages_loaded_by(code, baseline=""):
    """The installed packages that the code imports beyond the baseline's, in a fresh Python."""
    script = f"import sys\n{baseline}\nbefore = set(sys.modules)\n{code}\nprint(*set(sys.modules) - before)"
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in printed.stdout.split()} - sys.stdlib_module_names


@pytest.mark.parametrize(
    ("package", "public", "internal"),
    [
        (l2d_jax, {"fit", "Model", "core", "losses"}, {"team", "errors", "lazy_exports", "__file__"}),
        (l2d_jax.core, {"softmax_loss", "Profile"}, {"surrogates", "cases_first", "lazy_exports"}),
    ],
)
def test_dir_lists_exactly_the_public_names_and_each_is_documented(package, public, internal):
    exec(f"from {package.__name__} import *", {}, imported := {})
    assert dir(package) == sorted(imported)
    assert public <= set(imported) and not internal & set(imported)
    assert all(value.__doc__ for value in imported.values())


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="module 'l2d_jax' has no attribute 'fitt'"):
        _ = l2d_jax.fitt


def test_the_package_loads_no_dependency_until_a_name_is_used():
    assert packages_loaded_by("import l2d_jax.core; dir(l2d_jax)") == {"l2d_jax"}


def test_the_core_and_the_losses_need_only_jax():
    code = "from l2d_jax.core import *; import l2d_jax.core.reviews, l2d_jax.losses"
    assert packages_loaded_by(code, baseline="import jax") == {"l2d_jax"}
