"""The odds against time."""

from collections.abc import Iterable
from typing import Unpack

from nuodds.api.inputs import ModelOptions, given, model_fields, provenance
from nuodds.catalogue.cosmology import CosmologyEntry, cosmology_entries
from nuodds.catalogue.loader import load
from nuodds.errors import InputError
from nuodds.files import PathLike
from nuodds.options import several
from nuodds.ordering.bayes_factor import KASS_RAFTERY, curves_of, prior_odds
from nuodds.ordering.history_result import Epoch, HistoryResult
from nuodds.ordering.model import build_model, loaded
from nuodds.ordering.priors import PRIORS


def history(
    *, cosmology: PathLike | Iterable[PathLike] | None = None, **options: Unpack[ModelOptions]
) -> HistoryResult:
    """The odds for each year's cosmological limit, under one oscillation fit and fixed priors.

    `cosmology` names the entries or TOML files to use in place of the catalogue's sequence. All years share
    one support, wide enough for the loosest limit.
    """
    chosen, names = given(options, ModelOptions), several(cosmology)
    entries = loaded(names, lambda name: load("cosmology", name, CosmologyEntry))
    for entry in entries:
        if entry.year is None:
            raise InputError(f"{entry.name} has no year. Add a line like year = 2027.")
    entries = tuple(sorted(entries, key=lambda e: e.year) or (e for e in cosmology_entries() if e.history))
    curves = [entry.likelihood() for entry in entries]
    model = build_model(curves, **{"prior": list(PRIORS), **chosen})
    epochs = tuple(
        Epoch(
            year=entry.year,
            cosmology=entry.name,
            limit=entry.limit if entry.limit and entry.credibility == 0.95 else curve.upper_limit(),
            shape_published=curve.bare_limit is None,
            priors={name: prior_odds(model, name, curves_of(curve)) for name in model.priors},
        )
        for entry, curve in zip(entries, curves, strict=True)
    )
    references = [*(key for curve in curves for key in curve.references), *model.references, KASS_RAFTERY]
    return HistoryResult(
        provenance=provenance("history", chosen | ({"cosmology": names} if names else {}), references),
        **model_fields(model),
        epochs=epochs,
    )
