"""The command line: a thin shell over the fitting functions."""

import gc
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from semkit.cli.commands import COMMANDS, model_in
from semkit.cli.files import require_safe_outputs, write
from semkit.cli.outputs import diagram_options, files_of, require_used
from semkit.cli.parser import parsed
from semkit.cli.results import as_json
from semkit.cli.wording import in_flags
from semkit.errors import ModelSyntaxError, SemkitError, SemkitWarning


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit code: 0, or 1 for an error in the model, the data or an option."""
    gc.freeze()  # Searching the imported libraries for garbage would take longer than a small fit.
    args = parsed(sys.argv[1:] if arguments is None else arguments)
    try:
        require_safe_outputs(args)
        require_used(args)
        if args.command == "diagram":
            diagram = model_in(args).diagram(kind=args.kind, **diagram_options(args))
            write(args.diagram, partial(diagram.save, dpi=args.dpi))
            return 0
        return _run(args)
    except SemkitError as error:
        _complain(error, args)
    except MemoryError:
        _complain("There is not enough memory for this model and these data.", args)
    except KeyboardInterrupt:
        return 130
    return 1


def _run(args: Namespace) -> int:
    """A file that cannot be written costs neither the others nor the printed results of a long fit."""
    with warnings.catch_warnings(action="ignore", category=SemkitWarning):  # The output holds them.
        fit, data = COMMANDS[args.command].run(args)
        if args.json:
            text = as_json(fit, args)
        else:
            problems, title, rest = fit.summary().partition("semkit ")
            text = in_flags(problems, args) + title + rest
    code = 0 if fit.converged else 1
    with warnings.catch_warnings(record=True, action="always", category=SemkitWarning) as caught:
        for path, save in files_of(fit, data, args):
            try:
                write(path, save)
            except SemkitError as error:
                _complain(f"{path} was not written. {error}", args)
                code = 1
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        _complain(f"warning: {message}", args)
    encoding = sys.stdout.encoding or "utf-8"
    with suppress(BrokenPipeError):  # The reader, such as `head`, has seen enough.
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return code


def _complain(fault: object, args: Namespace) -> None:
    quotes_the_model = isinstance(fault, ModelSyntaxError)
    print(f"semkit: {fault if quotes_the_model else in_flags(str(fault), args)}", file=sys.stderr)
