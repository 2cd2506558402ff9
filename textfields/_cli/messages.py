"""The library's messages in the command line's terms: one line, with flags for keywords."""

import argparse
import re
import sys

from .._utils.errors import TextFieldsError, join_message, printable

_PHRASES = {
    "load with verify=False": "pass --no-verify",
    "Use read_parquet": "Pass --format parquet",
    "use json.load and pass the list itself": "split it first: jq -c '.[]'",
    "a list of files, such as sorted(Path(folder).glob('*.csv'))": "several, such as folder/*.csv",
    "Patterns are not expanded: pass sorted(glob.glob(pattern))": "No file matches this pattern",
    "build_vocab got no rows. Is the file empty, or the generator used up?": "The data has no rows.",
    "report got no rows. Is the file empty, or the generator used up?": "The data has no rows.",
    " For scores, take argmax first.": "",
}
_READING = ("encoding", "columns", "delimiter", "quoting", "skip", "format")
_BUILDING = ("tokenize", "normalize", "max_length", "min_freq", "max_size", "batch_size")
_VALUES = {"True": "yes", "False": "no", "None": "none"}

_QUOTED = r"""(?<!\w)'(?:[^'\\]|\\.){0,80}'|(?<!\w)"(?:[^"\\]|\\.){0,80}\""""
# Quoted text is the user's, and is matched only so that it is passed over.
_KEYWORD = re.compile(
    rf"{_QUOTED}|(?<= )(?P<name>\w+)=(?P<value>{_QUOTED}|\w+)?(?![\w/{{])"
    r"|^(?P<subject>\w+)(?= must | can be | counts )"
)


def complain(level: str, message: object, args: argparse.Namespace) -> None:
    """Write an error or a warning to standard error."""
    if sys.stderr is not None:
        print(f"textfields: {level}: {_reworded(message, args)}", file=sys.stderr)


def _reworded(problem: object, args: argparse.Namespace) -> str:
    names = _READING if getattr(args, "config", None) else _READING + _BUILDING
    flags = {name: "--" + name.replace("_", "-") for name in names if name in args}
    flags |= {"vocab_size": "--subwords"} if getattr(args, "subwords", None) is not None else {}
    message = str(getattr(problem, "cli_text", problem))
    if isinstance(problem, TextFieldsError) and problem.reason is not None:
        option = flags.get(problem.option, problem.option)
        message = join_message(problem.place, option, problem.reason, problem.cli_hint)

    def as_flag(match: re.Match[str]) -> str:
        if (flag := flags.get(match["name"] or match["subject"])) is None:
            return match[0]
        value = (match["value"] or "").strip('"')
        return f"{flag} {_VALUES.get(value, value)}".rstrip()

    for phrase, ours in _PHRASES.items():
        message = message.replace(phrase, ours)
    if "format" in args and re.search(r"line 1: '[^\[{].* is not (a )?JSON", message):
        message += " For CSV or another format, pass --format."
    return printable(_KEYWORD.sub(as_flag, re.sub(r"\n\s*", " ", message)))
