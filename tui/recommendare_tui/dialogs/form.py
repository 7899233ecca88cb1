"""A form whose fields the core validates as they are typed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.suggester import SuggestFromList
from textual.widgets import Button, Input, Label

from recommendare import limits
from recommendare.errors import InputError, RecommendareError
from recommendare_tui.dialogs.dialog import Dialog
from recommendare_tui.tasks import Blocking, task
from recommendare_tui.widgets.selectors import CheckboxGrid, RadioRow
from recommendare_tui.workspace import get_workspace
lazy from recommendare import Recommendare

FormValues = dict[str, Any]


@dataclass(frozen=True)
class Field:
    """One field of a form: by default, a line of text.

    Attributes:
        name: The key in the form's values, and the `field` of an `InputError` about it.
        options: Completions of the text or, with `multiple`, the labels to select from.
        multiple: Makes it a grid of checkboxes. Without `options`, the field is omitted.
        steps: Makes it a row of radio buttons, with these labels and values.
    """

    name: str
    label: str
    value: Any = None
    placeholder: str = ""
    options: Sequence[str] = ()
    multiple: bool = False
    steps: Mapping[str, Any] | None = None


class Form[T](Dialog[T]):
    """A dialog of fields. It stays open until its values are accepted.

    `validate` is called with each text field as it changes, and raises `InputError` for an invalid value.
    The result is that of `save`, run on the write queue, or else that of `validate` for all values.
    """

    BINDINGS = [
        Binding("enter", "submit", show=False, priority=True),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[Field],
        validate: Callable[[Recommendare, FormValues], Any],
        save: Callable[[Recommendare, FormValues], T] | None = None,
    ) -> None:
        self._fields = [field for field in fields if field.options or not field.multiple]
        checkbox_hint = " · Space ticks" if any(field.multiple for field in self._fields) else ""
        super().__init__(title, f"Tab next field{checkbox_hint} · Enter saves · Esc cancels")
        self._validate, self._save = validate, save
        self._widgets = {field.name: _create_widget(field) for field in self._fields}
        self._inputs = {name: widget for name, widget in self._widgets.items() if isinstance(widget, Input)}
        self._error_labels = {name: Label(classes="field-error") for name in self._inputs}
        self._is_submitting = False

    @property
    def values(self) -> FormValues:
        return {name: widget.value for name, widget in self._widgets.items()}

    def fill_inputs(self, values: FormValues) -> None:
        """Set the text fields that `values` names."""
        for name in values.keys() & self._inputs.keys():
            self._inputs[name].value = _format_value(values[name])

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            for field in self._fields:
                with Horizontal(classes="field"):
                    yield Label(field.label, classes="field-label")
                    yield self._widgets[field.name]
                    if field.name in self._error_labels:
                        yield self._error_labels[field.name]
        yield Button("Save", "primary", compact=True, action="screen.submit")

    def on_input_changed(self, event: Input.Changed) -> None:
        name = event.input.name or ""
        validate_field = partial(self._validate_field, name, event.value)
        get_workspace(self).tasks.start(self, validate_field, Blocking.NONE, exclusive_group=f"field {name}")

    @task()
    async def action_submit(self) -> None:
        if self._is_submitting:
            return
        self._is_submitting = True
        workspace, values, save = get_workspace(self), self.values, self._save
        try:
            if save:
                self.close(await workspace.save(lambda core: save(core, values)))
            else:
                self.close(await workspace.fetch(lambda core: self._validate(core, values)))
        except RecommendareError as error:
            self._is_submitting = False
            if (name := _get_field_name(error)) not in self._inputs:
                raise
            self._error_labels[name].update(Content(str(error)))
            self._inputs[name].focus()

    async def _validate_field(self, name: str, value: str) -> None:
        message = ""
        try:
            await get_workspace(self).fetch(lambda core: self._validate(core, {name: value}))
        except RecommendareError as error:
            if _get_field_name(error) == name:
                message = str(error)
        self._error_labels[name].update(Content(message))


def _get_field_name(error: RecommendareError) -> str:
    return (error.field or "") if isinstance(error, InputError) else ""


def _format_value(value: object) -> str:
    return "" if value is None else str(value)


def _create_widget(field: Field) -> Input | CheckboxGrid | RadioRow:
    if field.steps:
        return RadioRow(field.steps, field.value)
    if field.multiple:
        return CheckboxGrid(field.options, field.value or ())
    return Input(
        _format_value(field.value),
        field.placeholder,
        name=field.name,
        suggester=SuggestFromList(field.options, case_sensitive=False) if field.options else None,
        max_length=limits.MAX_FIELD_LENGTH,
        compact=True,
    )
