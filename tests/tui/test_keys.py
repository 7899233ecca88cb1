"""The keymap, the palette and keyboard navigation."""

import pytest

from recommendare.errors import ConfigError
from recommendare_tui.keymap import DEFAULT_KEYS, build_keymap
from recommendare_tui.widgets.columns import Column, format_row
from tests.support.app import run_app


def write_key_config(home, keys):
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f"[keys]\n{keys}\n")


def test_default_keys_are_unique():
    keys = [key for value in DEFAULT_KEYS.values() for key in value.split(",")]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"undoo": "Z"}, "Did you mean 'undo'"),
        ({"undo": "q"}, "q is the key of both quit and undo"),
        ({"undo": "enter"}, "cannot be changed"),
        ({"undo": "control z"}, "not a key"),
    ],
)
def test_build_keymap_rejects_invalid_overrides(overrides, message):
    with pytest.raises(ConfigError, match=message):
        build_keymap(overrides)


async def test_remapped_key_is_bound_and_shown_in_hints(classroom, home):
    write_key_config(home, 'undo = "Z"\nrate-5 = "*"')
    user_id = classroom.register_user()
    async with run_app((140, 30), user=str(user_id)) as app:
        assert "Z undo" in app.screen_text
        await app.press("5")
        assert classroom.ratings(user_id) == {}
        await app.press("asterisk", "z")
        assert list(classroom.ratings(user_id).values()) == [5]
        await app.press("Z")
    assert classroom.ratings(user_id) == {}


async def test_invalid_keymap_exits_with_message(home):
    write_key_config(home, 'undo = "q"')
    async with run_app() as app:
        assert app.app.return_code == 1
        assert "both quit and undo" in app.app.return_value


async def test_palette_runs_action_of_other_page_and_ignores_second_enter(classroom):
    async with run_app(user="1") as app:
        await app.press("ctrl+p")
        await app.type_text("Add a missing film")
        await app.wait_for_state(lambda: "Rate: Add a missing film" in app.screen_text)
        await app.press_without_delay("enter", "enter")
        await app.wait_for_state(lambda: "Title" in app.screen_text and len(app.app.screen_stack) == 2)
        assert app.app.screen_stack[0].page.id == "rate"


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Harry Potter and the Goblet of Fire", "Harry Potter… Goblet of Fire"),
        ("The Lord of the Rings: The Two Towers", "The Lord of the… Two Towers "),
        ("How to Train Your Dragon Again 2", "How to Train Your Dragon… 2 "),
        ("Borat: Cultural Learnings of America", "Borat: Cultural Learnings o…"),
        ("Eternal Sunshine of the Spotless Mind", "Eternal Sunshine of the Spo…"),
    ],
)
def test_truncation_keeps_episode_of_series_title(title, expected):
    assert format_row([title], [Column(is_movie_title=True)], [28]).plain == expected


async def test_letter_moves_to_genre_in_filter_form(demo):
    async with run_app(user="1") as app:
        await app.press("g", "f", "tab", "h", "space", "enter")
        assert app.workspace.options.get_filters(demo.info()).without == ("Horror",)
