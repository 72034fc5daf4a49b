"""A report as tables for a terminal or a pipe."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from shardpass.report import wording
from shardpass.report.model import Group, Report, Value
from shardpass.report.picture import Picture, list_devices

_UNLIMITED_WIDTH = 10_000  # in a pipe, a row is never folded
_CHAIN_ENDS = 8  # the links shown at each end of a long chain
_KIND_COLORS = {"all_gather": "blue", "all_reduce": "red", "reduce_scatter": "yellow", "all_to_all": "magenta"}


def print_report(report: Report, values: Sequence[Value] = (), file: IO[str] | None = None) -> None:
    """Prints the collectives and the totals, or else what there is to say about `values`."""
    stream: IO[str] = sys.stdout if file is None else file
    on_terminal = stream.isatty()
    console = Console(
        file=stream,
        force_terminal=on_terminal,
        color_system="auto" if on_terminal and not os.environ.get("NO_COLOR") else None,
        width=None if on_terminal else _UNLIMITED_WIDTH,
    )
    sections = [part for value in values for part in _about(report, value)] or [*_overview(report, on_terminal)]
    with console.capture() as captured:
        for section in sections:
            console.print(section)
    text = "".join(line.rstrip(" ") + "\n" for line in captured.get().splitlines())
    stream.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _text(content: str, style: str = "") -> Text:
    """Names come from the input, so neither markup nor control characters in them may take effect."""
    return Text("".join(char if char.isprintable() else repr(char)[1:-1] for char in content), style)


def _heading(content: str) -> RenderableType:
    return Padding(_text(content, "bold"), (1, 0, 0, 0), expand=False)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> RenderableType:
    """A header that starts with `>` is aligned to the right."""
    columns = (
        Column(header.lstrip(">"), justify="right" if header.startswith(">") else "left", overflow="fold")
        for header in headers
    )
    table = Table(*columns, box=None, show_header=any(h.lstrip(">") for h in headers), header_style="dim")
    for row in rows:
        table.add_row(*(_text(cell) if isinstance(cell, str) else cell for cell in row))
    return table


def _overview(report: Report, narrow: bool) -> Iterator[RenderableType]:
    yield _text(f"{report.name} on {wording.counted(report.devices, 'device')}", "bold")
    if report.collectives:
        yield _heading("Collectives, dearest first")
        headers = (">bytes", ">count", ">trips", "kind", "axes", "operand")
        rows = [_row(group, narrow) for group in report.groups]
        yield _table((*headers, "why and where") if narrow else (*headers, "where", "why"), rows)
    yield _heading("Totals a device")
    yield _table(("", ">", ""), wording.totals(report))
    if report.wide_kernels:
        yield _heading("Kernels that kept i64 indices")
        rows = (
            (f"@{kernel.name}", kernel.location, kernel.expression, kernel.reason) for kernel in report.wide_kernels
        )
        yield _table(("kernel", "where", "index", "why"), rows)
    for note in wording.caveats(report):
        yield Padding(_text(note, "dim"), (1, 0, 0, 0), expand=False)


def _row(group: Group, narrow: bool) -> list[str | Text]:
    first, (location, *others) = group.members[0], group.locations
    where = _text(f"{wording.subject(first.origin)} at {location}" + (f" (+{len(others)})" if others else ""), "dim")
    why = _text(first.reason)
    return [
        wording.size(group.bytes),
        str(len(group.members)),
        wording.trips(first),
        _text(first.kind, _KIND_COLORS.get(first.kind, "green")),
        ", ".join(first.axes),
        first.operand,
        *([Text("\n").join([why, where])] if narrow else [where, why]),
    ]


def _about(report: Report, value: Value) -> Iterator[RenderableType]:
    yield _text(value.name, "bold")
    yield _table(("", ""), wording.facts(value))
    picture = report.picture(value)
    yield _heading("The devices that hold each block")
    yield _grid(picture)
    if picture.hidden:
        yield _text(f" and {wording.counted(picture.hidden, 'more block')}", "dim")
    for cause in value.causes:
        yield _heading(f"How {cause.axis} reached dimension {cause.dimension}")
        rows = [(held.name, held.origin.location, link.explanation) for held, link in report.chain(value, cause)]
        if len(rows) > 2 * _CHAIN_ENDS + 1:
            rows[_CHAIN_ENDS:-_CHAIN_ENDS] = [("...", f"{len(rows) - 2 * _CHAIN_ENDS} more", "")]
        yield _table(("", "", ""), rows)
    if not value.causes:
        yield _heading("No annotation's axes reach this value")
    if value.lost:
        yield _heading("Not chosen")
        yield _table(("",), ([entry] for entry in value.lost))
    if collectives := [each for each in report.collectives if each.origin == value.origin]:
        yield _heading("Collectives made for it")
        rows = ((wording.size(each.bytes), each.kind, ", ".join(each.axes), each.reason) for each in collectives)
        yield _table((">", "", "", ""), rows)
    yield Text()


def _grid(picture: Picture) -> RenderableType:
    columns = (Column(_text(label), justify="center") for label in picture.columns)
    grid = Table(Column(style="dim"), *columns, box=box.SQUARE, show_lines=True, show_header=any(picture.columns))
    for label, row in zip(picture.rows, picture.devices, strict=True):
        grid.add_row(_text(label), *(_text(list_devices(cell)) for cell in row))
    return Padding(grid, (0, 1), expand=False)
