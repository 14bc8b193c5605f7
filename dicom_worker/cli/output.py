"""Rows as a table, JSON or CSV, with what devices and people wrote staying text."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(value: object) -> str:
    return "" if value is None else _CONTROLS.sub("?", str(value))


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    table = Table(
        box=box.SIMPLE_HEAD,
        title=title,
        title_justify="left",
        pad_edge=False,
        collapse_padding=True,
    )
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # Into a pipe or a file nothing is folded, so that grep finds it.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def print_json(rows: Iterable[Mapping[str, Any]]) -> None:
    """One array, a row a line, streamed."""
    separator = "\n"
    sys.stdout.write("[")
    for row in rows:
        sys.stdout.write(separator + json.dumps(row, default=datetime.isoformat))
        separator = ",\n"
    sys.stdout.write("\n]\n")


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    # With a byte order mark, or a spreadsheet garbles every name that is not ASCII.
    with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as out:
        writer = csv.writer(out)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
