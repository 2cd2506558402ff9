"""Choosing a command, and turning whatever goes wrong into one line and an exit status."""

import argparse
import atexit
import contextlib
import gc
import glob
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from .._arrays.kernel import backend
from .._utils.errors import TextFieldsError, UsageError, describe, excerpt, join_message, printable
from .advice import find_flag, reword
from .flags import Flag

FAILED, INTERRUPTED, CLOSED_PIPE = 2, 130, 141  # 1 is diff's, for files that differ

_COMMANDS = {  # each is a module, with EXAMPLES, FLAGS and run
    "build": "learn a field or a schema from data, and save it",
    "encode": "turn raw text or rows into ids, as JSON Lines",
    "decode": "turn the ids that encode gave back into text",
    "inspect": "show the pipeline, vocabulary and fingerprint in any saved file or checkpoint",
    "diff": "say why two saved files give different ids; exit with 1 if they do",
    "convert": "convert the fields and vocabularies that other tools saved, keeping their ids",
    "export": "write tokenizer files that give the same ids in transformers, Rust and JavaScript",
    "report": "measure unknown words, lengths, padding and class balance on some data",
}
_JSON_HELP = {
    "encode": "print JSON, as it always does",
    "decode": "print texts exactly, as JSON strings",
}
_EXAMPLES = """\
  textfields build reviews.csv --column text --lower --min-freq 2 -o field.safetensors
  echo "A fine film" | textfields encode field.safetensors
  textfields inspect model.safetensors
  textfields encode --help
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, examples: str) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=f"examples:\n{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # a new flag could make an abbreviation ambiguous
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See: {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    args = argparse.Namespace(traceback=False, flags=())
    if argv is None:  # Python's last search for garbage would take a sixth of a short command
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda warning, *_, **__: _print_problem(
                "warning", _explain(warning, args)
            )
            warnings.simplefilter("default", UserWarning)
            args = _parse(list(sys.argv[1:] if argv is None else argv))
            if os.name == "nt" and hasattr(args, "files"):
                args.files = [path for name in args.files for path in _expand_wildcards(name)]
            for module in getattr(args, "imports", None) or ():
                _import(module)
            return args.run(args) or 0
    except SystemExit as done:  # --help and --version
        return done.code if isinstance(done.code, int) else FAILED
    except KeyboardInterrupt:
        _print_problem("error", "Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return CLOSED_PIPE
    except Exception as error:
        if args.traceback:
            raise
        _print_problem("error", _explain(error, args))
        try:
            sys.stdout.flush()
        except (OSError, AttributeError):
            _discard_output()
        return FAILED


def _parse(argv: list[str]) -> argparse.Namespace:
    """Parse the arguments. For a quick start, only the command that is named is imported."""
    if not argv or (name := argv[0]) not in _COMMANDS:
        _parse_without_command(argv)
    module = importlib.import_module(f".{name}", __package__)
    parser = _Parser(f"textfields {name}", _COMMANDS[name], module.EXAMPLES)
    flags = (
        *module.FLAGS,
        Flag("--json", _JSON_HELP.get(name, "print JSON"), action="store_true"),
        Flag("--traceback", "show where an error arose", action="store_true"),
    )
    titles = dict.fromkeys(flag.group for flag in flags if flag.group)
    groups = {title: parser.add_argument_group(title) for title in titles}
    for flag in flags:
        groups.get(flag.group, parser).add_argument(*flag.names, **flag.settings)
    return parser.parse_intermixed_args(argv[1:], argparse.Namespace(run=module.run, flags=flags))


def _parse_without_command(argv: list[str]) -> NoReturn:
    """Show the help or the version, or say what is wrong."""
    top = _Parser(
        "textfields", "Raw text to ids, with the preprocessing saved in one file.", _EXAMPLES
    )
    top.add_argument("--version", action="version", version=_format_version())
    commands = top.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    top.parse_args(argv)
    top.error("the command must come first")


def _expand_wildcards(argument: str) -> list[str]:
    """The files that * and ? match in FILE or NAME=FILE. Windows' shells leave this to the program."""

    def match(pattern: str) -> list[str]:
        return sorted(glob.glob(pattern.replace("[", "[[]")))

    name, equals, pattern = argument.partition("=")
    found = match(argument) or [name + equals + path for path in match(pattern)]
    if not found and "*" in argument:
        raise UsageError(f"{argument}: No file matches this pattern.")
    return found or [argument]


def _format_version() -> str:
    import importlib.metadata

    try:
        version = importlib.metadata.version("textfields")
    except importlib.metadata.PackageNotFoundError:
        version = "from source"
    return f"textfields {version} (backend: {backend()})"


def _import(module: str) -> None:
    """Import a user's module, from the current folder too, as `python -m` would."""
    sys.path.insert(0, folder := os.getcwd())
    try:
        importlib.import_module(module)
    except (Exception, SystemExit) as error:
        hint = " Give a module's name, such as myapp.steps." if module.endswith(".py") else ""
        raise UsageError(f"--import {excerpt(module)} raised {describe(error)}.{hint}") from error
    finally:
        sys.path.remove(folder)


def _print_problem(level: str, message: str) -> None:
    """Write an error or a warning to standard error, as one line."""
    if sys.stderr is not None:
        line = printable(re.sub(r"\n\s*", " ", message))
        print(f"textfields: {level}: {line}", file=sys.stderr)


def _explain(error: Exception | str, args: argparse.Namespace) -> str:
    """The text of an error or a warning, in the command line's terms."""
    if isinstance(error, TextFieldsError):
        reason = str(error) if error.reason is None else error.reason
        option = str(find_flag(error.option, args) or error.option)
        return join_message(error.place, option, reason, reword(error.hint, args))
    if isinstance(error, Warning | str):
        hint = getattr(error, "hint", "")
        return str(error).removesuffix(hint) + reword(hint, args)
    if isinstance(error, OSError) and error.strerror:
        name = error.filename2 or error.filename
        if isinstance(error, PermissionError) and name and os.path.isdir(name) and os.name == "nt":
            return f"{name}: Is a directory."  # Windows says that permission is denied
        return f"{name}: {error.strerror}." if name else f"{error.strerror}."
    return f"Unexpected {describe(error)}. Add --traceback to see where."


def _discard_output() -> None:
    """Redirect standard output, or Python would report a second error when it flushes at exit."""
    with contextlib.suppress(OSError, AttributeError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
