"""Modal dialogs, and the flows that are built from them.

`dialog` has the base class. `prompts`, `pickers` and `form` have the generic dialogs, and each other module
has those of one subject. A flow is an async function that awaits dialogs, and runs inside a task.
"""
