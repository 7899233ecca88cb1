from pathlib import Path

import pytest

from recommendare import Movie
from tests.support.app import run_app
from tests.support.libraries import create_library, load_rows

HISTORY_CSV = (
    "Title,Year,Rating,Date\nHeat,1995,4,01/02/2024\nEmma,,3,\nDune,2021,5,\n[/],2020,1,\nJaws,1975,2,\n"
)


@pytest.fixture
def core():
    """A small open library, and a larger one named ml-32m so that nothing is downloaded."""
    movies = [Movie(1, "Heat", 1995), Movie(2, "Emma", 1996), Movie(3, "Emma", 2020)]
    with create_library([(1, 1, 3), (1, 2, 5)], movies) as core:
        load_rows(
            core, [(1, 1, 3), (1, 2, 5)], [Movie(1, "Dune", 2021), Movie(2, "Heat", 1995)], name="ml-32m"
        )
        core.use("made-up")
        Path("mine.csv").write_text(HISTORY_CSV)
        yield core


async def submit_text(app, text):
    app.app.focused.clear()
    await app.type_text(text)
    await app.press("enter")


async def open_preview(app):
    await app.press("i")
    await submit_text(app, "mine.csv")
    assert "Day or month first?" in app.screen_text
    await app.press("enter")
    assert "ambiguous" in app.screen_text


async def test_import_for_new_user_then_export_and_undo(core):
    async with run_app() as app:
        await open_preview(app)
        await app.press("space", "space")
        assert "● Emma (2020)" in app.screen_text
        await app.press("right")
        assert "[/] (2020)" in app.screen_text
        await app.press("enter")
        assert "Whose history" in app.screen_text
        await submit_text(app, "Sam")
        assert core.ratings(app.workspace.user.id) == {1: 4, 3: 3}

        Path("sam-profile.csv").write_text("existing")
        await app.press("X", "enter", "enter")
        assert "Replace this file?" in app.screen_text
        assert Path("sam-profile.csv").read_text() == "existing"
        await app.press("y")
        assert "Emma,2020,3.0" in Path("sam-profile.csv").read_text("utf-8")
        await app.press("z")
        assert app.workspace.user is None


async def test_switching_catalogue_migrates_the_user_and_resumes_the_import(core):
    core.user_rate_movie(core.register_user({"name": "Sam"}), 1, 2)
    async with run_app(user="Sam") as app:
        await open_preview(app)
        await app.press("d")
        assert "Open ml-32m?" in app.screen_text
        await app.press("y")
        assert "Bring people from made-up?" in app.screen_text
        await app.press("enter")
        assert "for Sam" in app.screen_text
        await app.press("enter")
        core.use("ml-32m")
        assert core.ratings(app.workspace.user.id) == {1: 5, 2: 2}
        await app.press("K")
        assert "3 not in this catalogue" in app.screen_text


async def test_import_prompts_for_rating_column_and_stores_rejections(core):
    user_id = core.register_user({"name": "Sam"})
    Path("two.csv").write_text("Title,Score,Stars\nHeat,8.3,4\nEmma,7,2\n")
    async with run_app(user="Sam") as app:
        await app.press("i")
        await submit_text(app, "two.csv")
        assert "Which column is the rating?" in app.screen_text
        await app.press("down", "enter")
        assert "Enter imports 1 rating, 1 kept row" in app.screen_text
        await app.press("c")
        assert "Not used: 'Score'" in app.screen_text
        await app.press("escape", "space", "space", "space")
        assert "● None of these" in app.screen_text
        await app.press("enter")
        assert "Imported 1 rating" in app.screen_text
    assert core.ratings(user_id) == {1: 4}
    assert core.preview_import(core.get_kept_history(user_id), user_id).rows[0].status == "not_in_catalogue"


async def test_load_prompts_for_each_required_option(core):
    Path("jokes.csv").write_text("1,1,7,-3\n1,2,8,99\n2,1,9,8\n")
    async with run_app() as app:
        await app.press("D", "o")
        await submit_text(app, "jokes.csv")
        assert "Which column is the rating?" in app.screen_text
        await app.press("down", "enter")
        assert "What does 99 mean?" in app.screen_text
        await app.press("enter")
        assert "jokes: 2 ratings" in app.screen_text


async def test_load_offers_the_column_form_when_no_prompt_applies(core):
    Path("table.csv").write_text("user,item,rating\n" + "".join(f"1,{n},{n}\n" for n in range(1, 200)))
    async with run_app() as app:
        await app.press("D", "o")
        await submit_text(app, "table.csv")
        assert "Say here how to read it?" in app.screen_text
        await app.press("y", *["tab"] * 4)
        await submit_text(app, "ten")
        assert "must be a number" in app.screen_text
        await submit_text(app, "200")
        assert "table: 199 ratings" in app.screen_text


async def test_unreadable_history_shows_an_error_dialog(core):
    Path("empty.csv").write_text("")
    async with run_app() as app:
        await app.press("i")
        await submit_text(app, "empty.csv")
        assert "Cannot read the file" in app.screen_text
        await app.press("enter")
        assert len(app.app.screen_stack) == 1


async def test_export_prompts_again_after_an_unwritable_path(core):
    core.user_rate_movie(core.register_user({"name": "Sam"}), 1, 2)
    async with run_app(user="Sam") as app:
        await app.press("X", "enter")
        await submit_text(app, "mine.csv/out.csv")
        assert "Save as" in app.screen_text and "A name alone" not in app.screen_text
        await submit_text(app, "out.csv")
        assert "Wrote 1 film to out.csv" in app.screen_text


async def test_deselected_user_is_not_offered_for_migration_again(core):
    core.user_rate_movie(core.register_user({"name": "Sam"}), 1, 2)
    async with run_app() as app:
        await app.press("D", "end", "enter")
        assert "Bring people from made-up?" in app.screen_text
        await app.press("space", "enter")
        await app.press("D", "home", "enter", "D", "end", "enter")
        assert app.workspace.library.name == "ml-32m" and "Bring people" not in app.screen_text


async def test_keys_typed_ahead_act_on_the_preview_tab_that_they_select(core):
    Path("two.csv").write_text("Title,Year,Rating\nHeat,1995,4\nEmma,,3\n")
    user_id = core.register_user({"name": "Sam"})
    async with run_app(user="Sam") as app:
        await app.press("i")
        await app.type_text("two.csv")
        # Choose the first Emma on the ambiguous tab, then reject Heat on the matched tab.
        app.send_keys("enter", "space", "left", "x", "enter")
        await app.wait_for_state(lambda: "Imported" in app.screen_text)
    assert core.ratings(user_id) == {2: 3}
