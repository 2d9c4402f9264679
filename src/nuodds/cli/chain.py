from typing import Annotated, Any

from typer import Argument

from nuodds.api.chain import chain
from nuodds.cli.chain_options import EvidenceMethod, reader_options
from nuodds.cli.options import Seed, model_options
from nuodds.cli.show import delivered
from nuodds.progress import Progress
from nuodds.results import Result


@delivered(reader_options, model_options)
def command(
    progress: Progress,
    roots: Annotated[
        list[str], Argument(metavar="ROOT...", help="A chain's root, one of its files, a folder, or a table.")
    ],
    evidence: EvidenceMethod = "auto",
    seed: Seed = 0,
    **options: Any,
) -> Result:
    """The limit on the mass sum, convergence, evidence and ordering odds of each chain."""
    return chain(*roots, evidence=evidence, seed=seed, progress=progress, **options)
