"""The examples in the README and the manual run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

import saddle

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, *pages):
    texts = ((ROOT / page).read_text(encoding="utf-8") for page in pages)
    return [block for text in texts for block in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("code", blocks("python", "docs/commands.md"), ids=["commands"])
def test_python_examples_solve(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["result"].status == "optimal"


@pytest.mark.parametrize("text", blocks("saddle", "README.md", "docs/certificates.md"), ids=["readme", "cycle"])
def test_models_are_proved(text, monkeypatch):
    monkeypatch.chdir(ROOT / "models")
    result = saddle.parse(text).solve()
    assert (result.solved, result.certificate.level) == (True, "proved")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
