"""Finds the number in a cell of a table, as programs and spreadsheets write it."""

import re
import unicodedata

# Keras and R write NA for what was not logged, and pandas writes nothing or null for that and for NaN alike.
_NO_VALUE = {"", "na", "n/a", "#n/a", "#nv", "<na>", "null", "none", "-", "--", "no log"}
# A spreadsheet's errors end in ! or ? in every language. Microsoft's C library prints 1.#QNAN and -nan(ind).
_NAN = re.compile(r"#[^#]+[!?]|err:\d+|[-+]?1\.#(?:ind|[qs]nan)\d*|[-+]?nan\(\w+\)")
_INFINITY = re.compile(r"([-+]?)(?:∞|1\.#inf\d*)")
_WRAPPED = re.compile(r"""(?:(?:tf\.)?tensor\(|\w*array\(|np\.\w+\(|[\[='"])+(.*?)(?:,\s.*|[\])"'].*)?""")
_OUT_OF = re.compile(r"([\d,.]+) ?/ ?[\d,.]+")
# The last is what a Windows code page's no-break space becomes when it is read as UTF-8.
_SPACE_IN_A_NUMBER = re.compile(r"(?<=\d)[\s_'\u2019\ufffd](?=\d{3}(?!\d))")
_NUMBER = re.compile(r"[-+]?(?:[.,]?\d[\d.,]*(?:e[-+]?\d+)?|nan|inf(?:inity)?)")


def number_in(cell: str) -> str | None:
    """Returns the number with its commas and points unchanged, "" for a cell with no value, and None for text."""
    if _NUMBER.fullmatch(cell):
        return cell
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
    if text in _NO_VALUE:
        return ""
    if _NAN.fullmatch(text):
        return "nan"
    if infinity := _INFINITY.fullmatch(text):
        return f"{infinity[1]}inf"
    if inner := _WRAPPED.fullmatch(text) or _OUT_OF.fullmatch(text):
        text = inner[1]
    text = _SPACE_IN_A_NUMBER.sub("", text)
    return text if _NUMBER.fullmatch(text) else None
