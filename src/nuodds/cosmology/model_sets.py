"""Named sets of models, and how users list their own."""

import re
from collections.abc import Iterable

from nuodds.cosmology.model import QUINTESSENCE
from nuodds.cosmology.parameters import parameter_name
from nuodds.errors import unknown_name

DEFAULT_SET = "di-valentino-mnu"

MODEL_SETS = {
    "di-valentino-mnu": "mnu mnu+nnu mnu+omk mnu+nrun mnu+r mnu+w mnu+w>-1 mnu+w+wa mnu+Alens",
    "di-valentino-mnu-nnu": "mnu+nnu mnu+nnu+omk mnu+nnu+nrun mnu+nnu+meffsterile mnu+nnu+w mnu+nnu+w>-1",
    "di-valentino-nnu": "nnu mnu+nnu nnu+omk nnu+nrun nnu+meffsterile nnu+yhe nnu+w nnu+w>-1 nnu+w+wa",
}
"""Tables 1, 2 and 3 of Di Valentino, Gariazzo & Mena (2022)."""


def listed_models(choices: Iterable[str]) -> list[tuple[str, ...]]:
    """The extra free parameters of each distinct model, from names of sets and lists such as `mnu+w+wa`."""
    models: dict[frozenset[str], tuple[str, ...]] = {}
    for choice in choices:
        text = "".join(choice.split()).lower()
        if text not in MODEL_SETS and "-" in text.replace(">-1", ""):
            raise unknown_name("set of models", choice, MODEL_SETS)
        for model in MODEL_SETS.get(text, text).split():
            words = [word for word in re.split("[+,]", model) if word not in ("", "lcdm", "λcdm")]
            free = tuple(
                QUINTESSENCE if word.endswith(">-1") and word[0] == "w" else parameter_name(word)
                for word in words
            )
            models.setdefault(frozenset(free) | ({"nnu"} if "meffsterile" in free else set()), free)
    return list(models.values())
