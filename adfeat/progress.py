"""The interface through which long operations report progress. The library itself prints nothing."""


class Progress:
    """A progress listener that ignores every event. Subclass it, and pass an instance as `progress`.

    Example:
        >>> class PrintNotes(adfeat.Progress):
        ...     def note(self, text):
        ...         print(text)
        >>> adfeat.extract("ads.csv", progress=PrintNotes())
    """

    def note(self, text: str) -> None:
        """Receive a message for the user."""

    def start(self, unit: str, total: int) -> None:
        """Begin a stage of `total` steps. `unit` is a plural noun, such as "clips"."""

    def advance(self, steps: int = 1) -> None:
        """Record that `steps` more steps of the current stage are complete."""


SILENT = Progress()
