import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from nuodds.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data files, which are not ours to ship."""
    folder = os.environ.get("NUODDS_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the public data files: set NUODDS_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture
def run(capsys):
    """Run the command in this process; the result has `code`, `out`, `err` and `json()`."""

    def run(*arguments):
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    return run
