"""Noticing that a step has changed: what it gave on fixed texts is recorded, and checked.

This is how everything that was described elsewhere is verified: a file when it is loaded, a
checkpoint against what is attached, and a worker's copy against its parent. Caches are keyed by it.
A user's step also has the digest of its code, from `edits.py`, beside its results.
"""

import re
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._data.row_keys import running_step
from .._serialization.serializable import between_processes, with_code
from .._utils.context import set_within
from .._utils.errors import StepDiffersError, StepError, excerpt, warn
from .._utils.rng import random_step_error
from . import edits
from .step import Step, as_step, get_code

# Only characters that Unicode has had for a long time, so that every Python agrees on them.
TEXTS = (
    "",
    "The QUICK brown Fox isn't jumping over 2 lazy dogs, and it was running.",
    "  e-mail a.b@example.org; #Tag @name $1,234.50 (50%) https://example.org/a?b=1 :-)\t<br /> x_y\n",
    "\"Don't\" -- I'd say... [yes]/{no}! U.S.A. at 10:30 & 3rd*4+5=17 ~ `a|b` ^ \\ sooo",
    "Café cafe\u0301 STRASSE Straße İstanbul ﬁn Ｗide\u00a0½ “so” — l’été…",
    "ΟΔΟΣ Привет, мир हिन्दी भाषा 漢字かな。 مرحبا שלום 한국어 \U0001f600",
)

_RETRIES = 100
_RANDOM_NAMES = re.compile("(?i)rand|rng|generator|choice|sample|shuffle|uniform|uuid")


def record(step: Step, *, takes_tokens: bool) -> dict[str, Any]:
    """What `step` gives on our texts and on its own, and its digest. A random step is refused."""

    def run(*texts: str) -> list[Any]:
        inputs = [text.split() if takes_tokens else text for text in texts]
        return [[given, _outcome(step, given)] for given in inputs]

    entry = step.entry
    if entry.built_in:
        return {"step": step.name, "results": run(*TEXTS)}
    with set_within(running_step, step.name):
        results = run(*TEXTS, *entry.probes)
        summary = get_code(step).summarize()
        # A table that only this process has filled shows on the table's own words.
        everything = results + run(" ".join(summary.words))
        # Code that has to do with chance may draw seldom, or only for what it logs.
        for _ in range(_RETRIES if any(map(_RANDOM_NAMES.search, summary.names)) else 1):
            if any(_outcome(step, given) != first for given, first in everything):
                raise random_step_error(step.name)
    results = everything if between_processes.get() else results
    code = {"code": found} if (found := edits.record(summary)) else {}
    return {"step": step.name, "results": results, "module": entry.module} | code


def check(step: Step, probe: dict[str, Any]) -> None:
    """Refuse a step that no longer gives what `record` saw, or that has been edited since."""
    if between_processes.get() and not step.entry.built_in:
        _check_on_first_call(step, probe["results"], probe.get("code", {}))
    elif change := _find_change(step, probe["results"]):
        if between_processes.get():
            raise _differs_error(step, change)
        raise StepError(
            f"The step {step.name!r} has changed since this was saved. For {change[0]} it "
            f"gave {change[1]}, and now gives {change[2]}. The model would get other ids "
            "than it was trained on. Restore the step's code (or its library's version) and "
            "register new behaviour under a new version,",
            hint="or load with verify=False.",
        )
    else:
        get_code(step).check(probe.get("code", {}))


def _check_on_first_call(step: Step, results: list[Any], code: dict[str, Any]) -> None:
    """Wait until the step is needed, since `worker_init_fn` may first set up what it uses."""
    unchecked = object.__new__(Step)
    vars(unchecked).update(vars(step))
    # If it raised in the parent, it may be meant to be set up in the workers alone.
    raised = [pair for pair in results if isinstance(pair[1], dict)]
    results = [pair for pair in results if not isinstance(pair[1], dict)]
    edits.receive(code)

    def check_and_run(value: Any) -> Any:
        if step.function is check_and_run:
            if change := _find_change(unchecked, results):
                raise _differs_error(step, change)
            if not _find_change(unchecked, raised):
                get_code(step).check(code, in_worker=True)
            step.function = unchecked.function
        return unchecked(value)

    step.function = check_and_run


def _differs_error(step: Step, change: tuple[str, str, str]) -> StepDiffersError:
    return StepDiffersError(
        f"The step {step.name!r} gives other results in a worker than in the process that sent it. "
        f"For {change[0]} it gave {change[1]} there, and gives {change[2]} here. If it reads a "
        "global that the main program fills, pass that value as an argument: Step(name, "
        "words=[...]). If its code or library has changed, restart the workers."
    )


def _find_change(step: Step, results: list[Any]) -> tuple[str, str, str] | None:
    """The first input with another result, its old result and its new one, ready to be shown."""
    for given, saved in results:
        if (now := _outcome(step, given)) == saved:
            continue
        # 0.1.0 saved steps that are random only now and then, and its files must open.
        retries = 0 if step.entry.built_in else _RETRIES
        if any(_outcome(step, given) == saved for _ in range(retries)):
            warn(str(random_step_error(step.name)))
            return None
        saved, now = _from_first_difference(saved, now)
        return excerpt(given), excerpt(saved), excerpt(now)
    return None


def _outcome(step: Step, given: str | list[str]) -> Any:
    try:
        result = step(given if isinstance(given, str) else list(given))
    except StepDiffersError:
        raise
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


def _reduce_for_worker(step: Step) -> tuple[Any, ...]:
    """Pickle a step that is in no field. Its role is unknown, so it gets texts and tokens."""
    with set_within(between_processes, True):
        first, second = (record(step, takes_tokens=choice) for choice in (False, True))
    probe = first | {"results": first["results"] + second["results"]}
    return with_code([step.entry], _build_checked, step.to_json(), probe)


def _build_checked(spec: dict[str, Any], probe: dict[str, Any]) -> Step:
    step = as_step(spec)
    check(step, probe)
    return step


ForkingPickler.register(Step, _reduce_for_worker)
