"""The Rate, People and Data pages, the help, and start-up."""

from recommendare import Recommendare
from recommendare_tui.app import RecommendareApp
from recommendare_tui.widgets.picks_list import compute_rank_changes
from tests.support.app import run_app
from tests.support.movielens import write_ml_100k


def test_rank_changes_ignore_removed_movies():
    assert compute_rank_changes([1, 2, 3, 4], [2, 3, 4, 5]) == {2: 0, 3: 0, 4: 0, 5: None}
    assert compute_rank_changes([1, 2, 3], [3, 9, 1]) == {3: 1, 9: None, 1: -2}


async def test_rate_page_searches_rates_and_removes_rating(demo):
    user_id, matrix = demo.register_user(), demo.find_movie("The Matrix").id
    async with run_app(user=str(user_id)) as app:
        await app.press("slash")
        await app.type_text("matirx, thee")
        await app.press("backspace", "enter", "2", "5")
        assert demo.ratings(user_id) == {matrix: 5}
        await app.press("y", "enter")
        assert "Your ratings · 1" in app.screen_text
        await app.press("delete")
        assert demo.ratings(user_id) == {}
        assert "Nothing here" in app.screen_text


async def test_added_movie_title_is_not_parsed_as_markup(classroom):
    async with run_app(user="1") as app:
        await app.press("R", "A")
        await app.type_text("[REC] [/]")
        await app.press("tab")
        await app.type_text("2007")
        await app.press("tab", "space", "enter", "4")
        assert app.screen_text.count("[REC] [/]") == 3
    movie = classroom.find_movie("[REC] [/]")
    assert (movie.year, len(movie.genres), classroom.ratings(1)[movie.id]) == (2007, 1, 4)


async def test_invalid_field_shows_inline_error_and_is_not_saved(classroom):
    async with run_app() as app:
        await app.press("n", "tab")
        await app.type_text("two")
        (line,) = (line for line in app.screen_text.splitlines() if "Age" in line)
        assert "age must be a" in line
        await app.press("enter", "escape")
    assert classroom.info().people == 6


async def test_people_page_edits_deletes_and_restores_user(classroom):
    user_id = classroom.register_user({"name": "Sam", "age": 30})
    async with run_app(user="Sam") as app:
        await app.press("O")
        assert classroom.neighbours(user_id)[0].person.label in app.screen_text
        await app.press("e", "tab", "backspace", "tab", "tab", "tab", "tab", "space", "enter")
        assert (classroom.user(user_id).age, classroom.user(user_id).likes) == (
            None,
            classroom.info().genres[:1],
        )
        await app.press("down", "delete")
        assert "belongs to the data set" in app.screen_text
        await app.press("up", "delete", "enter")
        assert classroom.info().people == 7
        await app.press("delete", "y")
        assert classroom.info().people == 6
        await app.press("z")
        assert classroom.user(user_id).name == "Sam"


async def test_data_page_loads_switches_and_deletes_libraries(classroom, tmp_path):
    directory = write_ml_100k(tmp_path / "mine")
    async with run_app() as app:
        await app.press("D", "o")
        await app.type_text(str(directory))
        await app.press("enter")
        assert app.workspace.library.name == "mine"
        await app.press("D", "home", "enter")
        assert app.workspace.library.name == "classroom"
        await app.press("D", "end", "delete", "y")
    with Recommendare() as core:
        assert [library.name for library in core.libraries()] == ["classroom"]


async def test_corrupt_file_shows_error_dialog(tmp_path):
    (tmp_path / "broken.zip").write_bytes(b"PK not really")
    async with run_app() as app:
        await app.press("o")
        await app.type_text("broken.zip")
        await app.press("enter")
        assert "Cannot read the file" in app.screen_text
        await app.press("enter")
        assert "Try the demo" in app.screen_text


async def test_help_and_palette_list_active_bindings(classroom):
    async with run_app(size=(100, 50), user="1") as app:
        commands = {command.title: command for command in app.app.get_system_commands(app.app.screen)}
        await app.press("question_mark")
        for description in ("Rate it 3 of 5", "Choose the algorithm", "Widen or narrow"):
            assert description in app.screen_text
            assert any(description in title for title in commands)
        await app.press("escape")
        await commands["Go to People"].callback()
        await app.wait_until_idle()
        assert "Nearest neighbours" in app.screen_text


async def test_theme_and_page_persist_after_restart(classroom):
    async with run_app() as app:
        app.app.theme = "textual-light"
        await app.press("O")
    async with run_app() as app:
        assert (app.app.theme, app.app.screen.page.id) == ("textual-light", "people")


async def test_invalid_config_exits_with_message(tmp_path):
    (tmp_path / ".config").write_text('[mongodb]\nurl = "x"\n')
    app = RecommendareApp()
    await app.run_async(headless=True)
    assert app.return_code == 1
    assert "Did you mean 'mongodb.uri'" in app.return_value


async def test_search_box_receives_keys_that_have_bindings(classroom):
    keys = [
        "slash",
        "plus",
        "minus",
        "question_mark",
        "right_square_bracket",
        "q",
        "z",
        "5",
        "P",
        "e",
        "backspace",
    ]
    async with run_app() as app:
        for page in "RO":
            await app.press(page, "slash")
            await app.pilot.press(*keys)
            assert app.app.focused.value == "/+-?]qz5P"
            await app.press("escape")


async def test_unknown_columns_can_be_mapped_in_form(tmp_path):
    (tmp_path / "odd.csv").write_text("shelf,mood,wer,was,note\nA,ok,kim,x,3\nB,ok,sam,x,4\nB,no,sam,y,2\n")
    async with run_app() as app:
        await app.press("o")
        await app.type_text("odd.csv")
        await app.press("enter", "y")
        for column in ("wer", "4", "note", "", "10"):
            await app.type_text(column)
            await app.press("tab")
        await app.press("enter")
    with Recommendare() as core:
        assert (core.ratings("sam"), core.info().scale.top) == ({"x": 4, "y": 2}, 10)
