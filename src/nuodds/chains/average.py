"""Marginalising over cosmological models (Di Valentino, Gariazzo & Mena 2022)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from nuodds.chains import density, statistics
from nuodds.chains.average_result import AverageResult, Constraint, Marginal, ModelReport, SpectrumRow
from nuodds.chains.curves import Grid, posterior_above, relative_belief, weighted_sum
from nuodds.chains.mixture import Mixture, binned_constraint, constraint
from nuodds.chains.models import SampledModel
from nuodds.chains.names import EXTENSIONS, MASS_SUM, STANDARD_VALUES, canonical
from nuodds.errors import InputError, UntrustedError, unknown_name
from nuodds.mass_likelihood import MassLikelihood
from nuodds.options import named_values
from nuodds.results import Array, Curve, Provenance

DI_VALENTINO_2022 = "arXiv:2207.05167"
FLOORS = {"normal": 0.06, "inverted": 0.1}

_DRAWS = 200
# Where the files do not settle it, evidences further apart than this come from different data.
_WIDEST_GAP = 50
_UNBOUNDED = (-math.inf, math.inf)
# A floor's row quotes the other parameters only if so many samples lie above it.
_FEWEST_ABOVE_FLOOR = 50
# With fewer than these, its limit on Σ comes from the smooth L(Σ).
_ENOUGH_FOR_A_LIMIT = 500

ModelPriors = Mapping[str, float] | Iterable[str | float]


def marginalise(
    models: Sequence[SampledModel],
    provenance: Provenance,
    *,
    model_prior: ModelPriors = (),
    parameter: Sequence[str] = (),
    same_data: bool = False,
    seed: int = 0,
) -> AverageResult:
    """Everything but the odds. `parameter` names what to tabulate besides the usual extensions of ΛCDM."""
    _check(models, same_data)
    priors = _prior_probabilities(models, model_prior)
    ln_evidences = np.array([model.ln_evidence or 0.0 for model in models])
    errors = np.array([model.ln_evidence_error or 0.0 for model in models])
    with np.errstate(divide="ignore"):
        ln_weights = np.log(priors) + ln_evidences
    probabilities = _normalised(ln_weights)
    scatter = np.random.default_rng(seed).standard_normal((_DRAWS // 2, len(models)))
    # Each model's own scatter is made exactly its error, so that few draws are enough.
    scatter = np.concatenate([scatter, -scatter])
    drawn = _normalised(ln_weights + errors * scatter / scatter.std(axis=0))

    free = list(dict.fromkeys(name for model in models for name in model.samples))
    asked = list(map(canonical, parameter))
    for name in set(asked) - set(free):
        raise unknown_name("parameter", name, free)
    shown = list(dict.fromkeys([*(n for n in EXTENSIONS if any(n in m.ranges for m in models)), *asked]))
    shown = [name for name in shown if name in free]
    weights = [model.weights / model.weights.sum() for model in models]

    marginalised, posteriors = {}, {}
    own_posteriors: list[dict[str, Curve]] = [{} for _ in models]
    for name in dict.fromkeys([*shown, *free]):
        components = [
            (model.samples[name], its_weights) if name in model.samples else _fixed_value(model, name)
            for model, its_weights in zip(models, weights, strict=True)
        ]
        if any(component is None for component in components):
            continue
        mixture = Mixture([c for c in components if c is not None], probabilities)
        effective = np.array(
            [
                statistics.effective_size(*c, independent=model.independent)
                if isinstance(c, tuple)
                else math.inf
                for model, c in zip(models, components, strict=True)
            ]
        )
        lowers, uppers = zip(
            *(m.ranges.get(name, _UNBOUNDED) for m in models if name in m.samples), strict=True
        )
        marginalised[name] = mixture.constraint((min(lowers), max(uppers)), drawn, effective)
        if name in shown:
            total, own = mixture.curves(effective)
            posteriors[name] = Marginal(density=total, point_masses=mixture.point_masses)
            for i, its_curve in own.items():
                own_posteriors[i][name] = its_curve

    curves = [_curve_of(model) for model in models]
    best = int(ln_evidences.argmax())
    reports = []
    for i, (model, curve) in enumerate(zip(models, curves, strict=True)):
        listed = [name for name in shown if name in model.samples and (name in model.ranges or name in asked)]
        own_row = SpectrumRow(
            floor=max(model.ranges.get(MASS_SUM, _UNBOUNDED)[0], 0.0),
            ln_bayes_factor=float(ln_evidences[best] - ln_evidences[i]),
            ln_bayes_factor_error=math.hypot(errors[i], errors[best]) * (i != best),
            parameters=_constraints(model, listed, slice(None)),
        )
        fixed = {name: _fixed_value(model, name) for name in shown if name not in model.samples}
        assumed = [f"{n} = {v:g}" for n, v in fixed.items() if v is not None and n not in model.fixed]
        note = f"The files do not give {', '.join(assumed)}; that is ΛCDM's value."
        reports.append(
            ModelReport(
                name=model.name,
                ln_evidence=model.ln_evidence,
                ln_evidence_error=model.ln_evidence_error,
                ln_bayes_factor=own_row.ln_bayes_factor,
                ln_bayes_factor_error=own_row.ln_bayes_factor_error,
                prior_probability=float(priors[i]),
                probability=float(probabilities[i]),
                probability_error=float(drawn[:, i].std()),
                parameters=own_row.parameters,
                fixed={name: value for name, value in fixed.items() if value is not None},
                spectra=_spectra(model, curve, own_row),
                relative_belief=relative_belief(Grid.of(curve.shape)) if curve else None,
                posteriors=own_posteriors[i],
                notes=(*model.notes, *[note] * bool(assumed)),
            )
        )

    summed, reasons = None, {}
    try:
        summed = _marginal_likelihood(models, curves, priors)
    except UntrustedError as error:
        reasons["odds"] = str(error)
    return AverageResult(
        provenance=provenance,
        models=tuple(reports),
        marginalised=marginalised,
        posteriors=posteriors,
        relative_belief=relative_belief(Grid.of(summed.shape)) if summed else None,
        mass_likelihood=summed,
        reasons=reasons,
    )


def _check(models: Sequence[SampledModel], same_data: bool) -> None:
    if not models:
        raise InputError("There are no models to average. Give the root of each model's chain.")
    for first, second in combinations(models, 2):
        if first.ln_evidence is None or second.ln_evidence is None:
            raise InputError(f"{first.name} and {second.name} both need an evidence to be averaged.")
        comparable = first.data and second.data and first.data_naming == second.data_naming
        if comparable and not same_data and (differing := set(first.data) ^ set(second.data)):
            raise InputError(
                f"{first.name} and {second.name} were run on different data ({'; '.join(sorted(differing))}), so "
                "their evidences cannot be compared. Leave one out, or pass --same-data if only the names differ."
            )
        gap = abs(first.ln_evidence - second.ln_evidence)
        if not (comparable or same_data) and gap > _WIDEST_GAP:
            raise InputError(
                f"{first.name} and {second.name} seem to be runs on different data: their ln Z differ by "
                f"{gap:.0f}. Leave one out, or pass --same-data if one model really is that much worse."
            )


def _weights_by_name(names: list[str], given: ModelPriors) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    items = [given] if isinstance(given, str) else [str(item) for item in given]
    if not items or any("=" in item for item in items):
        return dict(named_values(items))
    in_order = [number for item in items for number in item.split(",")]
    if len(in_order) != len(names):
        raise InputError(f"--model-prior has {len(in_order)} numbers for {len(names)} models. Give one each.")
    return dict(zip(names, in_order, strict=True))


def _prior_probabilities(models: Sequence[SampledModel], model_prior: ModelPriors) -> Array:
    names = [model.name for model in models]
    given = _weights_by_name(names, model_prior)
    for name in set(given) - set(names):
        raise unknown_name("model", name, names)
    try:
        priors = np.array([float(given.get(name, 1)) for name in names])
    except (TypeError, ValueError):
        priors = np.array([math.nan])
    if not (priors.min() >= 0 and 0 < priors.sum() < math.inf):
        raise InputError(
            "--model-prior takes NAME=WEIGHT, with weights that are zero or more and not all zero."
        )
    return priors / priors.sum()


def _normalised(ln_weights: Array) -> Array:
    return np.exp(ln_weights - np.logaddexp.reduce(ln_weights, axis=-1, keepdims=True))


def _fixed_value(model: SampledModel, name: str) -> float | None:
    value = model.fixed.get(name, STANDARD_VALUES.get(name))
    return None if value is None else float(value)


def _constraints(model: SampledModel, names: Iterable[str], rows: Array | slice) -> dict[str, Constraint]:
    weights = model.weights[rows]
    return {n: constraint(model.samples[n][rows], weights, model.ranges.get(n, _UNBOUNDED)) for n in names}


def _curve_of(model: SampledModel) -> MassLikelihood | None:
    prior = model.prior_on_mass()
    if MASS_SUM not in model.samples:
        return None
    if model.mass_likelihood or prior is None:
        return model.mass_likelihood
    data = density.binned(model.samples[MASS_SUM], model.weights, prior, independent=model.independent)
    return MassLikelihood(shape=density.table(density.spline(data)), source=model.name)


def _spectra(model: SampledModel, curve: MassLikelihood | None, own: SpectrumRow) -> dict[str, SpectrumRow]:
    """A floor multiplies Z by the posterior's share above it, over the prior's."""
    prior = model.prior_on_mass()
    if curve is None or prior is None or curve.inverted_shape:
        return {}
    grid = Grid.of(curve.shape)
    whole = posterior_above(grid, prior, -math.inf)
    if whole is None:
        return {}
    start = max(own.floor or 0, whole.edges[0])
    rows = {"degenerate": own} if start < FLOORS["normal"] - 2 * density.CONTINUATION else {}
    for name, floor in FLOORS.items():
        if start >= floor:
            # A prior that starts above the inverted floor has no normal row.
            rows |= (
                {name: own}
                if name == "inverted" or start < FLOORS["inverted"] - 2 * density.CONTINUATION
                else {}
            )
        elif above := posterior_above(grid, prior, floor):
            lost = prior.mass_between(-math.inf, floor) / prior.volume if math.isfinite(prior.volume) else 0
            error = float(np.linalg.norm(above.mean_modes - whole.mean_modes))
            ln_share = above.ln_integral - whole.ln_integral - math.log1p(-min(lost, 1 - 1e-12))
            kept = model.samples[MASS_SUM] > floor
            count = statistics.independent_size(model.weights[kept]) if model.weights[kept].any() else 0
            parameters = _constraints(model, own.parameters, kept) if count >= _FEWEST_ABOVE_FLOOR else {}
            if count < _ENOUGH_FOR_A_LIMIT and error < 1:
                parameters[MASS_SUM] = binned_constraint(above.edges, above.shares)
            rows[name] = SpectrumRow(
                floor=floor,
                ln_bayes_factor=own.ln_bayes_factor - ln_share,
                ln_bayes_factor_error=math.hypot(own.ln_bayes_factor_error, error),
                parameters=parameters,
            )
    return rows


def _marginal_likelihood(
    models: Sequence[SampledModel], curves: Sequence[MassLikelihood | None], priors: Array
) -> MassLikelihood:
    """Σ model prior × evidence × posterior / prior, over the models in which Σ is free."""
    chosen = [i for i, model in enumerate(models) if MASS_SUM in model.samples and priors[i] > 0]
    if not chosen:
        raise UntrustedError("Σ is free in none of the models.")
    used, ln_scales, improper = [], [], []
    for model, curve in ((models[i], curves[i]) for i in chosen):
        prior = model.prior_on_mass()
        whole = posterior_above(Grid.of(curve.shape), prior, -math.inf) if curve and prior else None
        if curve and curve.absolute:
            ln_scales.append(0.0)
        elif curve and prior and whole:
            improper += [model.name] * (not math.isfinite(prior.volume))
            ln_volume = math.log(prior.volume) if math.isfinite(prior.volume) else 0
            ln_scales.append((model.ln_evidence or 0) + ln_volume - whole.ln_integral)
        else:
            raise UntrustedError(f"The prior on Σ in {model.name} is unknown, so it has no L(Σ) to add.")
        used.append(curve)
    if 0 < len(improper) < len(chosen):
        raise UntrustedError(
            f"The prior on Σ in {improper[0]} has no range. Give it with --prior-range mnu=LO,HI."
        )

    ln_weights = np.log(priors[chosen] / priors[chosen].sum()) + ln_scales
    errors = np.array([models[i].ln_evidence_error or 0.0 for i in chosen])
    normal = weighted_sum([Grid.of(curve.shape) for curve in used], ln_weights, errors)
    grids = [normal]
    if any(curve.inverted_shape for curve in used):
        grids.append(
            weighted_sum([Grid.of(curve.shape_for("inverted")) for curve in used], ln_weights, errors)
        )
    if min(len(grid.sums) for grid in grids) < 2:
        raise UntrustedError("The models' priors on Σ have no range in common.")
    shapes = density.tabulated(*grids)
    source = f"the average of {len(used)} models" if len(used) > 1 else used[0].source
    return MassLikelihood(
        shape=shapes[0],
        inverted_shape=shapes[1] if len(shapes) > 1 else None,
        source=source + " (taken to share one prior range on Σ)" * (len(improper) > 1),
        absolute=not improper and all(models[i].ln_evidence is not None for i in chosen),
        data=tuple(dict.fromkeys(tag for curve in used for tag in curve.data)),
        references=tuple(dict.fromkeys([DI_VALENTINO_2022, *(key for c in used for key in c.references)])),
    )
