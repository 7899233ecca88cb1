import doctest
from pathlib import Path

from recommendare import Recommendare

PAGE = Path(__file__).parents[2] / "docs/python.md"


def test_examples_produce_the_documented_output():
    # doctest would take a closing fence for expected output.
    text = PAGE.read_text(encoding="utf-8").replace("```", "")
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, PAGE.name, None, 0))
    assert result.attempted > 10
    assert not result.failed


def test_page_lists_every_public_member():
    text = PAGE.read_text(encoding="utf-8")
    assert [name for name in vars(Recommendare) if not name.startswith("_") and f"`{name}`" not in text] == []
