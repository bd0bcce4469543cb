"""Launcher: `python cli.py ...` is `select-team ...`."""

from heterobust_select.commands.main import main

if __name__ == "__main__":
    main()
