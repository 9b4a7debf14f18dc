"""The remedies in messages, spelled as flags and commands rather than as Python."""

import re
import shlex
from argparse import Namespace

from semkit.cli.flags import FITTING, SUMMARIES, flag_of

_CALLS = {
    "sem": "semkit fit",
    "cfa": "semkit fit",
    "growth": "semkit fit --kind growth",
    "latent_markov": "semkit markov",
    **{name: f"semkit {name}" for name in ("irt", "lca", "lpa")},
    "save": "--save",
    "scores": "--scores",
    "predict": "--predictions",
    "posterior": "--posterior",
    "summary": "the summary",
}
_RENAMED = {
    "waves": "wave",
    "method": "score_method",
    "level": "score_level",
    "latent_class": "only_class",
}
_VALUE = r"'[^']*'|\[\[.*?\]\]|\[[^\]]*\]|\{[^}]*\}|\.\.\.|-?\d+(?:\.\d+)?|True|False"
_KEYWORD = re.compile(rf"(?<![\w-])([a-z_]+)=(?![=~])({_VALUE})?", re.DOTALL)
_CALL = re.compile(rf"\b(?:semkit\.|fit\.)?({'|'.join(_CALLS)})\(([^()]*)\)")
# A name with an underscore is a keyword even without its sign.
_BARE = re.compile(rf"(?<![\w'-])({'|'.join(name for name in FITTING | SUMMARIES if '_' in name)})\b")
_READING = re.compile(r"read_data\(path,\s+(\w+)=\.\.\.\)")


def in_flags(message: str, args: Namespace) -> str:
    def keyword(match: re.Match[str]) -> str:
        name = _RENAMED.get(match[1], match[1])
        return _spelled(name, match[2] or "") if name in args or name in FITTING else match[0]

    def call(match: re.Match[str]) -> str:
        return " ".join([_CALLS[match[1]], *(keyword(each) for each in _KEYWORD.finditer(match[2]))])

    message = _READING.sub(lambda match: flag_of(match[1].replace("missing", "missing_codes")), message)
    message = _KEYWORD.sub(keyword, _CALL.sub(call, message))
    return _BARE.sub(lambda match: flag_of(match[0]), message)


def _spelled(name: str, value: str) -> str:
    flag = flag_of(name)
    if value == "False":
        return flag_of(f"no_{name}")
    if value.startswith("[["):
        return " ".join(_spelled(name, each) for each in re.findall(r"\[[^\[\]]*\]", value))
    if value == "'column'":
        return f"{flag} COLUMN"
    if value.startswith("{"):
        return " ".join([flag, *(f"{key}={x}" for key, x in re.findall(r"'([^']*)':\s+'?([^',}]*)", value))])
    words = [shlex.quote(" ".join(word.split())) for word in re.findall(r"'([^']*)'", value)]
    return " ".join([flag, *(words or re.findall(r"-?\d[\d.]*", value))])
