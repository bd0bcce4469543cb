"""How the library tells its caller what is going on. It never prints."""


class Progress:
    """Ignores everything. The command line passes a subclass that draws on stderr."""

    def notice(self, text: str) -> None:
        """Something the user should know."""

    def status(self, text: str) -> None:
        """Something of interest only to whoever is watching."""

    def start(self, stage: str, total: int | None = None) -> None:
        """A stage begins and the one before it ends. ``total`` is its number of steps, if known."""

    def advance(self, steps: int = 1) -> None:
        """Steps of the current stage are done."""


SILENT = Progress()
