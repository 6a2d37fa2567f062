"""The command line: executing notebooks, one at a time or as a sweep."""

__all__: list[str] = []
