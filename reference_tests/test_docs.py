"""Every Python block of the README and the manual runs, page by page."""

import inspect
import re
from pathlib import Path

import pytest

import cvxtopo as ct

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if PYTHON_BLOCK.search(text_of(page))], ids=lambda page: page.name
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for number, block in enumerate(PYTHON_BLOCK.findall(text_of(page)), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text_of(PAGES[0])] == []


def test_the_reference_has_every_public_name_with_its_real_parameters():
    reference = text_of(ROOT / "docs" / "api.md")
    assert [name for name in ct.__all__ if not re.search(rf"`(ct\.)?{name}\b", reference)] == []
    shown = dict(re.findall(r"`(\w+)\(([^`]*)\)`", reference))
    public = {
        name: getattr(module, name)
        for module in (ct, ct.simulate, ct.metrics)
        for name in shown
        if hasattr(module, name) and callable(getattr(module, name))
    }
    assert len(public) > 40
    for name, function in public.items():
        real = inspect.signature(function).parameters.values()
        real = {str(parameter.replace(annotation=parameter.empty)) for parameter in real}
        assert set(shown[name].split(", ")) - real - {"*", "..."} == set(), name
