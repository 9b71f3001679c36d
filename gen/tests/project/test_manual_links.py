"""Every relative link in the README and the manual leads to a file, and to a heading in it."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from kernel_rig import ROOT
from markdown_it import MarkdownIt

README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
SOURCE_FOLDERS = ("benchmark", "examples", "gen", "rtl_tests", "sw_model")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub names them."""
    seen = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            name = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if child.type in ("link_open", "image"):
                yield child.attrs.get("href", child.attrs.get("src"))


def resolves(page, link):
    url = urlsplit(link)
    target = page.parent / unquote(url.path) if url.path else page
    return target.exists() and (not url.fragment or unquote(url.fragment) in anchors(target))


def broken_links(page):
    return [link for link in links(page) if not urlsplit(link).scheme and not resolves(page, link)]


@pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# The `a.json` file\n\n```sh\n# comment\n```\n")
    (tmp_path / "page.md").write_text(
        "# Top\n\n# Top\n\n[a](#top-1) [b](other.md#the-ajson-file) [c](https://example.org/x)\n"
        "[d](#top-2) ![e](gone.png)\n\n| Table |\n|---|\n| [f](other.md#comment) |\n"
    )
    assert broken_links(tmp_path / "page.md") == ["#top-2", "gone.png", "other.md#comment"]


def test_the_readme_leads_to_every_page():
    assert {f"docs/{page.name}" for page in MANUAL} <= set(links(README))


def test_the_source_names_only_pages_that_exist():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.py")]
    named = {
        (path, link)
        for path in files
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text(encoding="utf-8"))
    }
    assert named and [(path, link) for path, link in named if not resolves(README, link)] == []
