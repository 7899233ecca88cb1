"""The commands that `recommendare.cli.main.COMMANDS` lists. A command's docstring is its help text."""
