"""A result that any release has stored opens in every later one. `stored/make.py` made the files."""

import json
import lzma
from pathlib import Path

import pytest

import nuodds
from nuodds.cli import COMMANDS
from nuodds.output import exports, gallery
from nuodds.results import FORMAT_VERSION

FOLDER = Path(__file__).with_name("stored")


@pytest.fixture(params=sorted(FOLDER.glob("*/*.json.xz")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def stored(request, tmp_path):
    file = tmp_path / request.param.stem
    file.write_bytes(lzma.decompress(request.param.read_bytes()))
    return file


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(item, (*path, key)) for key, item in items))


def test_todays_format_is_stored_for_every_command():
    files = (FOLDER / f"format-{FORMAT_VERSION}").glob("*.json.xz")
    assert {file.name.partition(".")[0] for file in files} == set(COMMANDS)


def test_it_opens_and_loses_nothing(stored):
    # Fields may be added, but one that is renamed would be skipped in silence.
    assert not leaves(json.loads(stored.read_bytes())) - leaves(json.loads(nuodds.load(stored).to_json()))


def test_it_renders(stored):
    result = nuodds.load(stored)
    count = len(result.tables())
    assert count and all(table.title in str(result) for table in result.tables())
    assert result._repr_html_().count("<table") == count
    assert exports.to_latex(result).count(r"\toprule") >= count
    assert len(exports.to_csv(result).splitlines()) > count
    assert all(key in exports.to_bibtex(result) for key in result.provenance.references)
    if gallery.figure_names(stored.stem):
        assert any(ax.has_data() for ax in nuodds.plot.style.figure_of(nuodds.plot.draw(result)).axes)


def test_its_curve_still_gives_its_odds(tmp_path):
    file = tmp_path / "fit.json"
    file.write_bytes(lzma.decompress((FOLDER / "format-1" / "fit.json.xz").read_bytes()))
    again = nuodds.odds(cosmology=file, oscillation="nufit-6.1", prior="hs").priors["hs"]
    assert again.bayes_factor == pytest.approx(nuodds.load(file).odds.priors["hs"].bayes_factor, rel=0.01)
