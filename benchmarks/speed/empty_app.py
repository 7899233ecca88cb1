"""The lower bound for a launch: a Textual app that shows two words."""

from textual.app import App, ComposeResult
from textual.widgets import Static


class EmptyApp(App):
    def compose(self) -> ComposeResult:
        yield Static("Nothing here")


if __name__ == "__main__":
    EmptyApp().run()
