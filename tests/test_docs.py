import inspect
import re
from pathlib import Path

from docs import generate_api

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
SOURCE_ROOTS = [ROOT, ROOT / "core/recommendare", ROOT / "tui/recommendare_tui"]


def list_anchors(text):
    titles = re.findall(r"\n#+ (.+)", text)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_resolve():
    for page, text in PAGES.items():
        for file_name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", text):
            target = (page.parent / file_name).resolve() if file_name else page
            assert target.exists(), (page.name, file_name)
            assert not anchor or anchor in list_anchors(PAGES[target]), (page.name, file_name, anchor)


def test_source_paths_exist():
    paths = {path for text in PAGES.values() for path in re.findall(r"`(\w+/[\w/]+\.py)`", text)}
    # The example of a new screen.
    paths.remove("tui/recommendare_tui/screens/changes.py")
    assert [path for path in paths if not any((root / path).exists() for root in SOURCE_ROOTS)] == []


def test_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if page.name not in PAGES[ROOT / "README.md"]] == []


def test_api_reference_is_current():
    assert PAGES[generate_api.OUTPUT] == generate_api.format_reference(), "run `make api-docs`"


def test_every_public_member_has_a_docstring():
    undocumented = [
        f"{cls.__name__}.{name}"
        for classes in generate_api.list_sections().values()
        for cls in classes
        for name, _ in generate_api.list_members(cls)
        if not inspect.getdoc(getattr(cls, name))
    ]
    assert undocumented == []
