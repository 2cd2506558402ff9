"""Every call that a release accepted is still accepted, with the same defaults."""

import json

import griffe

from .signatures import public_api


def as_module(api):
    """The API as one flat module, which leaves griffe no alias or base class to resolve."""
    module = griffe.Module("api")
    for path, parameters in api.items():
        name = path.replace(".", ":")
        member = griffe.Attribute(name)
        if parameters is not None:
            parameters = [
                griffe.Parameter(
                    parameter,
                    kind=griffe.ParameterKind[kind],
                    default="()" if kind == "var_positional" else default,
                )
                for parameter, kind, default in parameters
            ]
            member = griffe.Function(name, parameters=griffe.Parameters(*parameters))
        module.set_member(name, member)
    return module


def describe(breakage):
    values = [breakage.old_value, breakage.new_value]
    shown = " -> ".join(str(value) for value in values if isinstance(value, griffe.Parameter))
    return f"{breakage.obj.name.replace(':', '.')}: {breakage.kind.value}. {shown}"


def test_no_breaking_changes(release):
    old, new = json.loads(release.run("compat.signatures")), public_api()
    # A method that Python itself supplied has no signature to keep.
    new |= {path: None for path in new if path in old and old[path] is None}
    found = [describe(b) for b in griffe.find_breaking_changes(as_module(old), as_module(new))]
    assert not found, "\n".join(found)
