"""`python -m heterobust_select ...` is `select-team ...`."""

from .commands.main import main

if __name__ == "__main__":
    main()
