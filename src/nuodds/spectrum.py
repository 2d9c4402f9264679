"""The neutrino mass spectrum: pure physics, in eV."""

from typing import Literal

Ordering = Literal["normal", "inverted"]
ORDERINGS: tuple[Ordering, Ordering] = ("normal", "inverted")
