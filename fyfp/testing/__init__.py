"""Hard cases and error budgets for testing losses against the oracle."""

__all__: list[str] = []
