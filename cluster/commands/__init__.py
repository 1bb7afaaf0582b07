"""The subcommands. A signature gives the options, and a docstring the help.

Each command imports what it needs, so the short ones are quick.
"""
