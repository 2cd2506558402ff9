"""Noticing that a step has changed: what it gave on fixed texts is saved, and checked on loading."""

from typing import Any

from .._utils.errors import StepError, excerpt
from .step import Step

# Only characters that Unicode has had for a long time, so that every Python agrees on them.
TEXTS = (
    "",
    "The QUICK brown Fox isn't jumping over 2 lazy dogs, and it was running.",
    "  e-mail a.b@example.org; #Tag @name $1,234.50 (50%) https://example.org/a?b=1 :-)\t<br /> x_y\n",
    "\"Don't\" -- I'd say... [yes]/{no}! U.S.A. at 10:30 & 3rd*4+5=17 ~ `a|b` ^ \\ sooo",
    "Café cafe\u0301 STRASSE Straße İstanbul ﬁn Ｗide\u00a0½ “so” — l’été…",
    "ΟΔΟΣ Привет, мир हिन्दी भाषा 漢字かな。 مرحبا שלום 한국어 \U0001f600",
)


def record(step: Step, *, takes_tokens: bool) -> dict[str, Any]:
    """What `step` gives on our texts and on its own."""
    inputs = [
        text.split() if takes_tokens else text for text in TEXTS + step._contents.entry.probes
    ]
    probe = {"step": step.name, "results": [[given, _outcome(step, given)] for given in inputs]}
    return (
        probe if step._contents.entry.built_in else probe | {"module": step._contents.entry.module}
    )


def check(step: Step, probe: dict[str, Any]) -> None:
    """Refuse a step that no longer gives what `record` saw."""
    for given, saved in probe["results"]:
        if (now := _outcome(step, given)) != saved:
            saved, now = _from_first_difference(saved, now)
            raise StepError(
                f"The step {step.name!r} has changed since this was saved. For {excerpt(given)} it "
                f"gave {excerpt(saved)}, and now gives {excerpt(now)}. The model would get other ids "
                "than it was trained on. Restore the step's code (or its library's version) and "
                "register new behaviour under a new version,",
                hint="or load with verify=False.",
                cli_hint="or pass --no-verify.",
            )


def _outcome(step: Step, given: str | list[str]) -> Any:
    try:
        result = step(given if isinstance(given, str) else list(given))
    except Exception as error:
        return {"raises": type(error).__name__}
    if isinstance(result, list | tuple) and all(isinstance(token, str) for token in result):
        return list(result)
    return result if isinstance(result, str) else {"returns": type(result).__name__}


def _from_first_difference(a: Any, b: Any) -> tuple[Any, Any]:
    if type(a) is not type(b) or not isinstance(a, list | str):
        return a, b
    pairs = enumerate(zip(a, b, strict=False))
    start = next((index for index, (x, y) in pairs if x != y), min(len(a), len(b)))
    return a[start:], b[start:]
