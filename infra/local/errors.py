class LauncherError(Exception):
    """A failure that the command shows to the user as it is."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
