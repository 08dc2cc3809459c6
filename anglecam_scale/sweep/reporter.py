"""How a sweep tells its caller what it is doing. This one says nothing."""


class Reporter:
    def say(self, activity: str) -> None:
        """Replaces the last activity."""

    def expect(self, photos: int) -> None:
        """This many more photos are about to be processed."""

    def advance(self, photos: int) -> None:
        """This many more have been."""
