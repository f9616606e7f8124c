"""Lines up text in columns."""

from collections.abc import Container, Mapping, Sequence


def table(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Returns a line for each row. The columns whose numbers are in `right_aligned` are padded on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, last_cell in rows:
        padded = [
            cell.rjust(widths[column]) if column in right_aligned else cell.ljust(widths[column])
            for column, cell in enumerate(cells)
        ]
        lines.append("  ".join([*padded, last_cell]))
    return lines


def labelled_table(values: Mapping[str, str]) -> list[str]:
    """Returns a "Label:  value" line for each value."""
    return table([(f"{label}:", value) for label, value in values.items()])
