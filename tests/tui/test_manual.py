"""The steps under "A screen" in the manual, applied to a copy of the app."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import recommendare_tui

ROOT = Path(__file__).parents[2]
SCRIPT = """
import asyncio
from tests.support.app import run_app

async def main():
    async with run_app(size=(120, 24)) as app:
        await app.press("L")
        print(app.screen_text)

asyncio.run(main())
"""


def insert_after(path, anchor, line):
    source = path.read_text(encoding="utf-8")
    assert source.count(anchor) == 1
    path.write_text(source.replace(anchor, anchor + line), encoding="utf-8")


def test_example_page_gets_a_tab_and_a_key(classroom, tmp_path):
    section = (ROOT / "docs/extending.md").read_text(encoding="utf-8").partition("## A screen")[2]
    package = shutil.copytree(recommendare_tui.__path__[0], tmp_path / "copy/recommendare_tui")
    (package / "screens/changes.py").write_text(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1])
    insert_after(package / "screens/pages.py", 'PageEntry("People"),', 'PageEntry("Changes"),')
    insert_after(package / "keymap.py", "DEFAULT_KEYS = {", '"changes": "L",')
    classroom.user_rate_movie(1, 1, 2)
    search_path = os.pathsep.join(
        map(str, filter(None, [package.parent, ROOT, os.environ.get("PYTHONPATH")]))
    )
    environment = os.environ | {"PYTHONPATH": search_path}
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "People  Changes  Friends" in result.stdout
    assert "Rated Toy Story 2" in result.stdout
