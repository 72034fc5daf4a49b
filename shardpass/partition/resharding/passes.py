"""The passes of this stage."""

__all__: list[str] = []
