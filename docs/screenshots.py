"""Captures the README's screenshot from the running app: `python -m docs.screenshots`."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from recommendare import Recommendare
from tests.support.app import run_app

_RATINGS = {"My Neighbor Totoro": 5, "Toy Story": 4.5, "Amélie": 5, "The Matrix": 3, "Transformers": 1}


async def _capture_screenshot() -> None:
    with Recommendare() as core:
        core.load("demo")
        user_id = core.register_user({"name": "You"})
        core.rate_movies(user_id, {core.find_movie(title).id: stars for title, stars in _RATINGS.items()})
    async with run_app(size=(118, 30), user="You") as app:
        await app.press("5")
        svg = app.app.export_screenshot(title="recommendare-tui", simplify=True)
    # The image must not load a font from the network.
    Path(__file__).with_name("picks.svg").write_text(re.sub(r"@font-face \{.*?\}", "", svg, flags=re.S))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["RECOMMENDARE_HOME"] = home
        os.environ.pop("RECOMMENDARE_MONGODB_URI", None)
        os.chdir(home)
        asyncio.run(_capture_screenshot())
