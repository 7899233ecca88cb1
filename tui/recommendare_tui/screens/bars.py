"""The lines above and below the page: the tabs, the status and the key hints.

Textual's `Tabs` and `Footer` mount a widget per entry, and `Footer` does so again on each change of focus,
which delays the next key. `Footer` also cuts off the last hints, and help must always be visible.
"""

from functools import partial

from textual import events
from textual.content import Content
from textual.reactive import reactive
from textual.style import Style
from textual.widget import Widget

from recommendare.results import TrainingProgress
from recommendare.text import normalize_text
from recommendare_tui.keys import ActiveKey, get_key_hint, get_key_label, list_active_keys
from recommendare_tui.screens.pages import PAGES, PageEntry
from recommendare_tui.widgets.text import KEY_STYLE, format_muted
from recommendare_tui.workspace import get_workspace


class TabBar(Widget):
    """The tabs, each with its key underlined, and the names of the library and the store."""

    ALLOW_SELECT = False
    active_tab = reactive("")

    def render(self) -> Content:
        tabs = Content().join(map(self._format_tab, PAGES))
        width = self.size.width - tabs.cell_length - 1
        location = self._format_location(width)
        return tabs + location.pad_left(width - location.cell_length)

    async def on_click(self, event: events.Click) -> None:
        if name := event.style.meta.get("page"):
            await self.run_action(f"screen.show_page({name!r})")

    def _format_tab(self, entry: PageEntry) -> Content:
        tab = Content(f" {entry.title} ")
        if (index := tab.plain.upper().find(get_key_label(entry.name))) > 0:
            tab = tab.stylize("underline", index, index + 1)
        tab = tab.stylize("bold reverse $text-primary" if entry.name == self.active_tab else "$foreground")
        return tab.stylize(Style.from_meta({"page": entry.name}))

    def _format_location(self, width: int) -> Content:
        workspace = get_workspace(self)
        if not workspace.is_open:
            return Content()
        store, library = workspace.core.store_kind, workspace.library
        if workspace.is_offline:
            return Content.styled(f"{store} is not answering", "bold $text-error")
        if library is None:
            return format_muted(store)
        # Only the name is truncated, because generated data must always be labelled.
        suffix = " (generated)" if library.generated else ""
        if len(library.label) + len(store) + 4 <= width:
            suffix += f" · {store}"
        name = Content(library.name).truncate(max(width - len(suffix) - 1, 1), ellipsis=True)
        return format_muted(name.plain + suffix)


class StatusLine(Widget):
    """The last status message and the progress of a background fit, or the count of stalled keys."""

    status = reactive("Opening…")
    stall_message = reactive("")
    training = reactive[TrainingProgress | None](None)

    def on_mount(self) -> None:
        workspace = get_workspace(self)
        workspace.status_changed.subscribe(self, partial(setattr, self, "status"), immediate=True)
        workspace.input_stalled.subscribe(self, partial(setattr, self, "stall_message"), immediate=True)
        workspace.training_changed.subscribe(self, partial(setattr, self, "training"), immediate=True)

    def render(self) -> Content:
        if self.stall_message:
            return Content.styled(self.stall_message, "$text-warning")
        progress = self._format_training(self.size.width - len(self.status))
        status = Content(self.status).truncate(self.size.width - len(progress), ellipsis=True, pad=True)
        return status + Content.styled(progress, "$text-accent")

    def _format_training(self, width: int) -> str:
        """Include the stage if it fits in `width`."""
        if (training := self.training) is None:
            return ""
        label = f" Preparing {training.model}"
        percentage = f" {training.done / training.total:.0%}" if training.total else "…"
        detailed = f"{label}: {normalize_text(training.stage).lower()}{percentage}"
        return detailed if len(detailed) <= width else label + percentage

    def validate_status(self, text: str) -> str:
        return normalize_text(text)


class KeyHints(Widget):
    """As many clickable hints as fit, and always the last, which is help."""

    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render(self) -> Content:
        hints = [_format_hint(key) for key in list_active_keys(self.screen) if key.binding.show]
        while len(hints) > 1 and sum(hint.cell_length for hint in hints) > self.size.width:
            del hints[-2]
        return Content().join(hints)

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)


def _format_hint(key: ActiveKey) -> Content:
    hint = Content.assemble((f" {get_key_hint(key.name)} ", KEY_STYLE), f"{key.binding.description} ")
    # The hint of `rate-1` stands for five keys, and a click on it must not give one star.
    return hint if key.name == "rate-1" else hint.stylize(Style.from_meta({"key": key.binding.key}))
