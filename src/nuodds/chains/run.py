"""A sampler's output as its files describe it: what every reader returns."""

from dataclasses import dataclass, field
from typing import Literal

from nuodds.chains.priors import Prior
from nuodds.chains.rows import Rows
from nuodds.mass_likelihood import MassLikelihood


@dataclass(frozen=True)
class Evidence:
    ln: float
    error: float
    method: str
    references: tuple[str, ...] = ()


@dataclass
class Run:
    name: str
    format: str
    parts: list[Rows]
    """One for each file."""
    columns: list[str]
    names_from: str
    """The file and line that name the columns."""
    weight: str | None = None
    weight_is_logarithm: bool = False
    ln_p: tuple[str, float] | None = None
    """The column of probabilities, and the factor that makes it a natural logarithm."""
    stored: str | None = None
    """`posterior` if that column includes the normalised prior. `likelihood` if it lacks the prior's volume."""
    temperature: float = 1.0
    sampled: list[str] | None = None
    """None where the files do not tell sampled columns from derived ones."""
    priors: dict[str, Prior] = field(default_factory=dict)
    joint_priors: dict[str, str] = field(default_factory=dict)
    """Columns of −ln(further prior factor), each with the text that defines it."""
    chi2: str | None = None
    """Set where `priors` holds only ranges: the column of χ², which leaves the prior when taken from ln p."""
    fixed: dict[str, float] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    """A parameter is its column times this. Priors are on the parameter."""
    sampling: Literal["markov", "nested", "independent"] = "markov"
    walkers: int = 1
    """How many chains take turns in the rows of each file."""
    last_rows: int | None = None
    """Set where only so many rows at the end of the file are the result."""
    burn_in_removed: bool = False
    evidence: Evidence | None = None
    mass_likelihood: MassLikelihood | None = None
    data: tuple[str, ...] = ()
    """The likelihoods, under the format's own names for them."""
    notes: list[str] = field(default_factory=list)
