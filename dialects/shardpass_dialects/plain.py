"""The base of attributes that wrap one plain, hashable Python value."""

import functools
from collections.abc import Hashable
from typing import Any, Generic, Self, TypeVar

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_Value = TypeVar("_Value", bound=Hashable)


class PlainAttr(Data[_Value], Generic[_Value]):
    @classmethod
    def of(cls, value: _Value) -> Self:
        """The one shared attribute that holds `value`."""
        return _interned(cls, value)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Value:
        parser.raise_error(f"{cls.name} has no text form")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@functools.cache
def _interned(cls: Any, value: Hashable) -> Any:
    return cls.new(value)
