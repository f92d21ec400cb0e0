"""Learning to defer in JAX. The names here are the public API, and each is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from l2d_jax import core, losses
    from l2d_jax.cli.config import base_config, load_config, run
    from l2d_jax.datasets.registry import register_expert
    from l2d_jax.datasets.tfds import export_tfds
    from l2d_jax.deferral.methods.registry import register_loss, register_method
    from l2d_jax.errors import L2DError
    from l2d_jax.evaluation.evaluate import evaluate
    from l2d_jax.expertise.predictors.registry import register_predictor
    from l2d_jax.io.layout import Layout
    from l2d_jax.io.writing import write_table
    from l2d_jax.report.evaluation import write_report
    from l2d_jax.studies.workdir.merging import report_studies
    from l2d_jax.studies.workdir.saved_runs import SavedRun, load_run
    from l2d_jax.team.checking import check
    from l2d_jax.team.decisions import decide
    from l2d_jax.team.dispatcher import Dispatcher
    from l2d_jax.team.fitting import fit
    from l2d_jax.team.imputation import impute
    from l2d_jax.team.model import Model
    from l2d_jax.team.onboarding import onboard
    from l2d_jax.team.routes import route
    from l2d_jax.team.storage.folder import load_model, save_model
    from l2d_jax.team.suggestions import suggest

__all__ = [
    "Dispatcher",
    "L2DError",
    "Layout",
    "Model",
    "SavedRun",
    "base_config",
    "check",
    "core",
    "decide",
    "evaluate",
    "export_tfds",
    "fit",
    "impute",
    "load_config",
    "load_model",
    "load_run",
    "losses",
    "onboard",
    "register_expert",
    "register_loss",
    "register_method",
    "register_predictor",
    "report_studies",
    "route",
    "run",
    "save_model",
    "suggest",
    "write_report",
    "write_table",
]

_MODULES = {
    "Dispatcher": "team.dispatcher",
    "L2DError": "errors",
    "Layout": "io.layout",
    "Model": "team.model",
    "SavedRun": "studies.workdir.saved_runs",
    "base_config": "cli.config",
    "check": "team.checking",
    "decide": "team.decisions",
    "evaluate": "evaluation.evaluate",
    "export_tfds": "datasets.tfds",
    "fit": "team.fitting",
    "impute": "team.imputation",
    "load_config": "cli.config",
    "load_model": "team.storage.folder",
    "load_run": "studies.workdir.saved_runs",
    "onboard": "team.onboarding",
    "register_expert": "datasets.registry",
    "register_loss": "deferral.methods.registry",
    "register_method": "deferral.methods.registry",
    "register_predictor": "expertise.predictors.registry",
    "report_studies": "studies.workdir.merging",
    "route": "team.routes",
    "run": "cli.config",
    "save_model": "team.storage.folder",
    "suggest": "team.suggestions",
    "write_report": "report.evaluation",
    "write_table": "io.writing",
}


def __getattr__(name: str) -> Any:
    if name in ("core", "losses"):
        return importlib.import_module(f"l2d_jax.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'l2d_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"l2d_jax.{_MODULES[name]}"), name)
