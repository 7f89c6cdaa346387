"""The callback through which a fit reports its progress."""


class ProgressCallback:
    """This base class ignores every event."""

    def add_steps(self, n_steps: int) -> None:
        """At most `n_steps` more steps will follow."""

    def advance_step(self) -> None: ...

    def report_score(self, metric: str, value: float) -> None: ...
