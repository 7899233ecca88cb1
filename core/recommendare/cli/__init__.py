"""The `recommendare` command. A command only parses its input, calls the public API and prints the result.

- `main`: the entry point, the table of commands, and error reporting.
- `dispatch`: builds typer commands from that table on demand, and adds the global options.
- `options`: the arguments and options that several commands share, with their parsers and completion.
- `context`: what a running command needs: the open library, progress bars and confirmation prompts.
- `output`: prints a result as text, tables or JSON.
- `commands`: the commands, one module for each topic.
"""
