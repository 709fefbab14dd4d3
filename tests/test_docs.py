import ast
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import taxokern

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/*.md"))
PAPERS = sorted(ROOT.glob("experiments/*-20*.md"))
PAGES = [*ROOT.glob("*.md"), *DOCS, *ROOT.glob("examples/*.md"), *ROOT.glob("experiments/*.md")]


def outside_code_blocks(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.+)", outside_code_blocks(page))
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def relative_links(page):
    text = re.sub(r"`[^`]*`", "", outside_code_blocks(page))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        yield (page.parent / path if path else page).resolve(), anchor


def test_links_and_anchors_resolve():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    linked = {target for target, _ in relative_links(ROOT / "README.md")}
    assert [page.name for page in DOCS + PAPERS if page.resolve() not in linked] == []


def test_troubleshooting_quotes_real_messages():
    texts = "\n".join(
        node.value
        for file in ROOT.glob("src/**/*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    quotes = re.findall(
        r"(?m)^\| `([^`]+)` \|", outside_code_blocks(ROOT / "docs/troubleshooting.md")
    )
    assert quotes
    assert [
        part for quote in quotes for part in quote.split("...") if part.strip() not in texts
    ] == []


def test_the_api_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "make_api_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["page"]()
    assert current, "Run: python scripts/make_api_reference.py"


def test_the_api_reference_has_every_public_name():
    names = set(taxokern.__all__)
    for module in pkgutil.iter_modules(taxokern.__path__):
        if not module.name.startswith("_"):
            names.update(importlib.import_module(f"taxokern.{module.name}").__all__)
    text = outside_code_blocks(ROOT / "docs" / "api.md")
    assert set(re.findall(r"(?m)^### `(\w+)`", text)) == names
