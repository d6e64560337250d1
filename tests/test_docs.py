"""Every relative link in the manual leads somewhere, and the README lists every page."""

import re
from collections import Counter
from urllib.parse import urlsplit

from testbed.server import REPOSITORY

README = REPOSITORY / "README.md"
PAGES = sorted((REPOSITORY / "docs").glob("*.md"))
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\(([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(text):
    return LINK.findall(CODE.sub("", text))


def anchors(page):
    """As GitHub makes them: a repeated heading gets a number."""
    names = Counter(
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in HEADING.findall(prose(page))
    )
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / url.path if url.path else page
    return not target.exists() or bool(url.fragment and url.fragment not in anchors(target))


def broken_links(page):
    return [link for link in links(prose(page)) if is_broken(page, link)]


def test_every_relative_link_and_anchor_resolves():
    assert [(page.name, link) for page in [README, *PAGES] for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# A node's `log`\n\n```sh\n# comment\n```\n## Again\n" * 2)
    good = ["other.md", "other.md#a-nodes-log", "other.md#again-1", "#own", "https://example.com/"]
    bad = ["gone.md", "other.md#comment", "other.md#again-2", "#again"]
    page = tmp_path / "page.md"
    page.write_text("# Own\n`[code](no.md)`\n" + "".join(f"[a\nb]({it})\n" for it in good + bad))
    assert broken_links(page) == bad


def test_the_readme_has_a_row_for_every_page():
    manual = prose(README).split("\n## Manual\n")[1]
    rows = "\n".join(line for line in manual.splitlines() if line.startswith("|"))
    assert {link for link in links(rows) if "#" not in link} == {
        f"docs/{page.name}" for page in PAGES
    }
