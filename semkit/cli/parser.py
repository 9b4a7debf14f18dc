"""From the words of a command line to its arguments, by way of the tables of commands and flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from semkit.cli import flags
from semkit.cli.commands import COMMANDS, MODEL
from semkit.cli.flags import FITTING, Flags, flag_of
from semkit.version import VERSION

_SHARED = {
    "results": flags.RESULTS,
    "a .csv or .tsv file with a line for each row of DATA": flags.ROWS,
    "the look of the results": flags.LOOK,
    "the diagram": flags.DRAWING,
    "reading DATA, where the file does not say": flags.READING,
}


def parsed(arguments: Sequence[str]) -> Namespace:
    """Only the command that is named gets its arguments: all of them would take longer than a small fit."""
    parser = ArgumentParser(
        "semkit", description="Structural equation modelling.", epilog="For more, run: semkit COMMAND --help"
    )
    parser.add_argument("--version", action="version", version=f"semkit {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    named = next(iter(arguments), "")

    def add(name: str, purpose: str, example: str, groups: dict[str, Flags]) -> None:
        own = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"For example: semkit {name} {example}",
            usage=f"%(prog)s {' '.join(_usage(groups['arguments']))} [flags]",
            allow_abbrev=False,  # A script that abbreviates would break when a flag is added.
        )
        for title, group in groups.items() if name == named else ():
            _add(own.add_argument_group(title), group)

    for name, command in COMMANDS.items():
        fitting = {key: flag for key, flag in FITTING.items() if key in command.fitting}
        add(
            name,
            command.purpose,
            command.example,
            {"arguments": command.arguments, "fitting": fitting} | _SHARED,
        )
    picture: Flags = {"OUT": ({"type": Path, "dest": "diagram"}, flags.RESULTS["diagram"][1])}
    drawing = {name: flag for name, flag in flags.DRAWING.items() if name not in ("stars", "uncertainty")}
    groups = {"arguments": MODEL | picture, "the diagram": {"rename": flags.LOOK["rename"], **drawing}}
    add("diagram", "draw a model without fitting it", "model.lav model.png --direction right", groups)
    args = parser.parse_args(arguments)
    if "sample_cov" in args and not (args.sample_cov or args.data_file):
        commands.choices[named].error("name a DATA file, or pass --sample-cov and --sample-nobs")
    return args


def _usage(arguments: Flags) -> Iterable[str]:
    for name, (reading, _) in arguments.items():
        if name.isupper():
            yield f"[{name}]" if "nargs" in reading else name
        elif reading.get("required"):
            yield f"{flag_of(name)} {reading['metavar']}"


def _add(group: Any, own: Flags) -> None:
    for name, (reading, text) in own.items():
        if name.isupper():
            reading = dict(reading)
            group.add_argument(reading.pop("dest"), metavar=name, help=text, **reading)
        else:
            group.add_argument(flag_of(name), help=text, **reading)
