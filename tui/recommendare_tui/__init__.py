"""The terminal app, built on Textual.

Each row imports only from its own row and those below it.

| modules | job |
|---|---|
| `launch`, `driver` | the `recommendare-tui` command, terminal I/O and signals |
| `app`, `input_queue`, `palette` | the `App`, type-ahead, the command palette |
| `screens` | the main screen and its pages |
| `dialogs` | modal screens, and the flows that are built from them |
| `widgets` | lists, panes and text formatting |
| `keys`, `paths` | key bindings and labels; pasted paths |
| `workspace` | shared state, and every call to the core |
| `keymap`, `preferences`, `tasks` | default keys, saved preferences, background tasks |
"""
