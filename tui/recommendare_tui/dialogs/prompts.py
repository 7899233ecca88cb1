"""Small dialogs: a text, a number, a confirmation, a choice, an error and a progress bar."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, ProgressBar, Static

from recommendare import limits
from recommendare.errors import CancelledError, RecommendareError
from recommendare.progress import Progress
from recommendare.text import strip_control_codes
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.paths import is_absolute_path, unquote_path
from recommendare_tui.tasks import task
from recommendare_tui.widgets.columns import Column
from recommendare_tui.widgets.row_list import RowList
from recommendare_tui.widgets.text import format_muted
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare

CHOICE_HINT = "↑↓ move · Enter chooses · Esc cancels"
_PROGRESS_INTERVAL_SECONDS = 0.1


class TextPrompt(Dialog[str]):
    """Asks for a non-empty line of text."""

    def __init__(self, title: str, question: str, value: str = "") -> None:
        super().__init__(title)
        self._question, self._initial_text = question, value

    def compose_body(self) -> ComposeResult:
        yield Static(Content(self._question))
        yield Input(self._initial_text, compact=True, max_length=limits.MAX_FIELD_LENGTH)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        # A file or directory dropped on the terminal is pasted as an absolute path.
        if text := unquote_path(event.value) if is_absolute_path(event.value) else event.value.strip():
            self.close(text)


class NumberPrompt(Dialog[float]):
    """Asks for a number from `minimum` to `maximum`, inclusive. A decimal comma is accepted."""

    def __init__(
        self,
        title: str,
        question: str,
        value: float | None,
        minimum: float,
        maximum: float,
        *,
        is_integer: bool = False,
    ) -> None:
        super().__init__(title)
        self._question = question
        self._initial_text = "" if value is None else f"{value:g}"
        self._minimum, self._maximum = minimum, maximum
        self._pattern = r"[0-9]*" if is_integer else r"[0-9]*[.,]?[0-9]*"

    def compose_body(self) -> ComposeResult:
        yield Static(Content(self._question))
        yield Input(self._initial_text, compact=True, restrict=self._pattern, max_length=12)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        number = float(event.value.replace(",", ".")) if event.value.strip(".,") else None
        if number is not None and self._minimum <= number <= self._maximum:
            self.close(number)
        else:
            self.query_one(Static).update(Content.styled(f"Out of range. {self._question}", "$text-error"))


class ConfirmPrompt(Dialog[bool]):
    """Closes with True on `y`, and with None on `n`, Enter or Escape."""

    BINDINGS = [Binding("y", "confirm", show=False), Binding("n,enter", "cancel", show=False)]

    def __init__(self, title: str, text: str, hint: str = "y yes · n no") -> None:
        super().__init__(title, hint)
        self._text = text

    def compose_body(self) -> ComposeResult:
        yield Static(Content(self._text))

    def action_confirm(self) -> None:
        self.close(True)


class ChoicePrompt[T](Dialog[T]):
    """Asks for one of a few options, each a tuple of its value, its name and a short description."""

    def __init__(self, title: str, options: Sequence[tuple[T, str, str]], question: str = "") -> None:
        super().__init__(title, CHOICE_HINT)
        self._options, self._question = options, question
        self._rows = RowList[tuple[T, str, str]](
            (Column(width=max(len(name) for _, name, _ in options) + 1), Column(flex=1)),
            lambda option: [option[1], format_muted(option[2])],
            lambda option: option[1],
        )
        self._rows.styles.height = len(options)

    def compose_body(self) -> ComposeResult:
        if self._question:
            yield Static(Content(self._question))
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._options)

    def on_row_list_selected(self, event: RowList.Selected) -> None:
        self.close(event.item[0])


class ProgressDialog[T](Dialog[None]):
    """The dialog of `run_with_progress`. When it closes, either `result` or `error` is set."""

    result: T
    error: RecommendareError | None = None

    def __init__(self, title: str, function: Callable[[Recommendare, Progress], T]) -> None:
        super().__init__(title, "Esc cancels")
        self._function = function
        self._progress: tuple[str, float, float] = ("Starting", 0, 0)
        self._displayed_stage = ""
        self._is_cancelled = False

    def compose_body(self) -> ComposeResult:
        yield Static("Starting")
        yield ProgressBar()

    def on_mount(self) -> None:
        self.set_interval(_PROGRESS_INTERVAL_SECONDS, self._show_progress)
        self._run_function()

    def on_unmount(self) -> None:
        self._is_cancelled = True

    def action_cancel(self) -> None:
        self._is_cancelled = True

    @task()
    async def _run_function(self) -> None:
        workspace = get_workspace(self)
        try:
            self.result = await workspace.save(lambda core: self._function(core, self._record_progress))
        except RecommendareError as error:
            self.error = error
            # The caller reports any other error.
            workspace.set_status(str(error) if isinstance(error, CancelledError) else "")
        self.close(None)

    def _record_progress(self, stage: str, done: float, total: float) -> None:
        """Runs on the writer thread."""
        if self._is_cancelled:
            raise CancelledError
        self._progress = (stage, done, total)

    def _show_progress(self) -> None:
        stage, done, total = self._progress
        bar = self.query_one(ProgressBar)
        self.query_one(Static).update(Content("Stopping" if self._is_cancelled else stage))
        if stage != self._displayed_stage:
            # Changing the total resets the estimate of the remaining time.
            bar.update(total=None, progress=0)
            self._displayed_stage = stage
        bar.update(total=total or None, progress=done)


async def run_with_progress[T](title: str, function: Callable[[Recommendare, Progress], T]) -> T:
    """Return `function(core, progress)`, run on the write queue behind a progress bar.

    Raises:
        CancelledError: The user pressed Escape, which the status line has confirmed.
        RecommendareError: `function` failed. The error has not been shown.
    """
    dialog = ProgressDialog(title, function)
    await dialog.ask()
    if dialog.error:
        raise dialog.error
    return dialog.result


async def show_message(title: str, text: str) -> None:
    """Show `text` in a dialog, and wait until the user closes it."""
    await ConfirmPrompt(title, "\n".join(map(strip_control_codes, text.split("\n"))), "Enter closes").ask()


async def show_error(error: RecommendareError) -> None:
    await show_message(error.title, str(error))


@asynccontextmanager
async def show_errors() -> AsyncIterator[None]:
    """Catch a `RecommendareError` in the block and pass it to `show_error`. `CancelledError` propagates."""
    try:
        yield
    except CancelledError:
        raise
    except RecommendareError as error:
        await show_error(error)
