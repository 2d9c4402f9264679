"""Odds of the neutrino mass ordering, the masses, and the reach of double-beta searches."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nuodds.errors import InputError, NuoddsError, UntrustedError
from nuodds.version import __version__

if TYPE_CHECKING:
    from nuodds.api.average import average
    from nuodds.api.chain import chain
    from nuodds.api.double_beta import double_beta
    from nuodds.api.fit import fit
    from nuodds.api.forecast import forecast
    from nuodds.api.history import history
    from nuodds.api.list_inputs import list_inputs
    from nuodds.api.load import load
    from nuodds.api.masses import masses
    from nuodds.api.odds import odds
    from nuodds.api.train import train
    from nuodds.mass_likelihood import MassLikelihood
    from nuodds.output import figures as plot
    from nuodds.output.report import report
    from nuodds.papers.reproduce import reproduce

__all__ = [
    "InputError",
    "MassLikelihood",
    "NuoddsError",
    "UntrustedError",
    "__version__",
    "average",
    "chain",
    "double_beta",
    "fit",
    "forecast",
    "history",
    "list_inputs",
    "load",
    "masses",
    "odds",
    "plot",
    "report",
    "reproduce",
    "train",
]

_OUTSIDE_API = {
    "MassLikelihood": "mass_likelihood",
    "report": "output.report",
    "reproduce": "papers.reproduce",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a command pays only for what it runs.
    if name not in __all__:
        raise AttributeError(f"module 'nuodds' has no attribute {name!r}")
    if name == "plot":
        return import_module("nuodds.output.figures")
    return getattr(import_module(f"nuodds.{_OUTSIDE_API.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
