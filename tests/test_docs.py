"""Every example in the README and the manual runs as printed, in an empty folder, in page order."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (not run|file: \S+) -->\s*)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands(block):
    return [line[2:] for line in block.replace("\\\n", " ").splitlines() if line.startswith("$ nuodds")]


def has_examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return any(not mark and (language == "python" or commands(text)) for mark, language, text in blocks)


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUODDS_DATA", raising=False)
    names = {}
    for mark, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(text, encoding="utf-8")
        elif not mark and language == "python":
            script = tmp_path / "example.py"
            script.write_text(text, encoding="utf-8")
            names = runpy.run_path(str(script), names)
        elif not mark:
            for command in commands(text):
                words, _, target = command.partition(" > ")
                outcome = run(*shlex.split(words, comments=True)[1:])
                assert outcome.code == 0, f"{command}\n{outcome.err}"
                if target:
                    Path(target.split()[0]).write_text(outcome.out, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
