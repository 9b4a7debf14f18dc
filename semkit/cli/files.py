"""The files that a command names: reading its inputs, and keeping its outputs off them."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from semkit.cli.flags import READING, flag_of, stated
from semkit.data.files import read_data
from semkit.data.text import decode, not_text, read_bytes
from semkit.data.triangle import lower_triangle
from semkit.errors import DataError, OptionError
from semkit.storage import extension_of, write_atomically

_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_INPUTS = ("model_file", "data_file", "fit_file", "factors", "sample_cov", "sample_mean")
# Checked here too, so that a slip shows before a long fit and not after it
_OUTPUTS = {
    "save": (".json",),
    "report": (".html", ".htm"),
    "table": (".docx", ".xlsx", ".tex", ".html", ".md"),
    "diagram": (".svg", ".png", ".pdf", ".dot", ".tex"),
    **dict.fromkeys(("scores", "predictions", "posterior"), tuple(_SEPARATORS)),
}


def data_in(args: Namespace) -> pd.DataFrame | None:
    if args.data_file is not None:
        return required_data(args)
    for_triangles = {"names", "encoding"} if stated(args, ["sample_cov"]) else set()
    for name in stated(args, READING).keys() - for_triangles:
        raise OptionError(f"{flag_of(name)} is for reading DATA, and none was given. Remove it.")
    return None


def required_data(args: Namespace) -> pd.DataFrame:
    options = {name: getattr(args, name) for name in READING if name != "missing_codes"}
    options |= {"names": args.names and " ".join(args.names), "sep": _SPELLED.get(args.sep, args.sep)}
    codes: dict[str, list[str]] = {}
    for word in args.missing_codes or ():
        column, _, code = word.rpartition("=")
        codes.setdefault(column, []).append(code)
    anywhere = codes.pop("", [])
    return read_data(args.data_file, missing=[*anywhere, codes], **options)


def summaries_in(args: Namespace) -> dict[str, Any]:
    by_group = {
        "sample_cov": [_triangle(path, args) for path in args.sample_cov or ()],
        "sample_mean": [_means(path) for path in args.sample_mean or ()],
        "sample_nobs": args.sample_nobs,
    }
    return {name: each if len(each) > 1 else each[0] for name, each in by_group.items() if each}


def _triangle(path: Path, args: Namespace) -> pd.DataFrame:
    text = decode(read_bytes(path, "covariance", DataError), args.encoding)
    if text is None:
        raise DataError(not_text(path, "covariance", args.encoding))
    return lower_triangle(text, args.names and " ".join(args.names))


def _means(path: Path) -> pd.Series[float]:
    table = read_data(path)
    if len(table) != 1:
        raise DataError(f"{path} has {len(table)} rows, but --sample-mean takes one row under the names.")
    return table.iloc[0]


def require_safe_outputs(args: Namespace) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    named = (
        x for each in stated(args, _INPUTS).values() for x in (each if isinstance(each, list) else [each])
    )
    taken = {_identity(path.expanduser()): "an input" for path in named if isinstance(path, Path)}
    for name, path in stated(args, _OUTPUTS).items():
        if owner := taken.get(_identity(path)):
            raise OptionError(
                f"{flag_of(name)} would overwrite {path}, which is {owner}. Choose another name."
            )
        taken[_identity(path)] = f"the file of {flag_of(name)} too"
        extension_of(path, _OUTPUTS[name], flag_of(name))
        if not path.parent.is_dir():
            raise OptionError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")


def _identity(path: Path) -> object:
    """A file is the same under any link or spelling."""
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino


def write(path: Path, save: Callable[[Path], None]) -> None:
    try:
        save(path)
    except OSError as error:
        raise OptionError(f"Cannot write {path}: {error.strerror}.") from error


def write_rows(table: pd.DataFrame, path: Path) -> None:
    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{str(name): texts[name].astype(object).map(_inert) for name in texts})
    lines = table.rename(columns=_inert).to_csv(sep=_SEPARATORS[path.suffix.lower()], index=False)
    write_atomically(path, lines.encode())


def _inert(cell: Any) -> Any:
    """A spreadsheet would run such a text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
