"""What mkdocs.yml adds to MkDocs: the repository's own layout, and docstrings as they are at run time."""

import inspect
import pkgutil
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

from textfields._steps import StepLike

ROOT = Path(__file__).resolve().parent.parent
LINK = re.compile(r"(?<=\]\()(?!https?:)[\w./-]+")
SOURCES = (".py", ".js", ".mjs", ".json", ".md")
DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Lay the site out as the repository is, so that a link means the same in both."""
    kept = [file for file in files if file.src_dir != config.docs_dir]  # the theme's
    manual = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*"))]
    paths = list(manual)
    for path in paths:  # which grows by what the pages link to
        uri, level = _get_uri(path), InclusionLevel.NOT_IN_NAV
        if path in manual or path.suffix == ".md":
            level = InclusionLevel.UNDEFINED if path in manual else level
            kept.append(File(uri, str(ROOT), config.site_dir, False, inclusion=level))
        else:
            kept.append(File.generated(config, f"{uri}.md", content=_show(path), inclusion=level))
        if path.is_dir() or path.suffix == ".md":
            linked = {(path.parent / to).resolve() for to in LINK.findall(kept[-1].content_string)}
            paths += sorted(filter(_is_source, linked - set(paths)))
    return Files(kept)


def on_page_markdown(markdown: str, page: Any, files: Files, config: MkDocsConfig) -> str:
    """Point each link to a source file or a folder at the page that shows it."""

    def redirect(link: re.Match[str]) -> str:
        path = (ROOT / page.file.src_uri).parent.joinpath(link[0]).resolve()
        is_shown = _is_source(path) and f"{_get_uri(path)}.md" in files.src_uris
        return f"{link[0].rstrip('/')}.md" if is_shown else link[0]

    return LINK.sub(redirect, markdown)


def _get_uri(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _is_source(path: Path) -> bool:
    return ROOT in path.parents and path.exists()


def _show(path: Path) -> str:
    """A page with a file's text, or a list of a folder's sources."""
    if path.is_dir():
        names = sorted(one.name for one in path.iterdir() if one.suffix in SOURCES)
        body = "\n".join(f"- [{name}]({path.name}/{name})" for name in names)
    else:
        body = f"````{path.suffix[1:]}\n{path.read_text('utf-8')}````"
    return f"# `{_get_uri(path)}`\n\n{body}\n"


class AsHelpShowsIt(griffe.Extension):
    """Some options and docstrings are inherited, or added at run time, so the source lacks them."""

    def on_package(self, *, pkg: griffe.Module, loader: griffe.GriffeLoader, **_: Any) -> None:
        self._style = {
            "parser": loader.docstring_parser,
            "parser_options": loader.docstring_options,
        }
        self._update_members(pkg)

    def _update_members(self, parent: griffe.Object) -> None:
        for name, member in list(parent.members.items()):
            if member.is_alias or name in ("__main__", "_shims"):  # importing those has effects
                continue
            if not name.startswith("_") and (parent.is_module or member.is_function):
                real = pkgutil.resolve_name(member.path)
                if member.is_attribute and _is_made_by_a_function(real):
                    parent.set_member(name, member := _outline_class(real))
                if inspect.isclass(real) or inspect.isfunction(real) or inspect.ismethod(real):
                    self._update(member, real)
            self._update_members(member)

    def _update(self, member: griffe.Object, real: Any) -> None:
        text = inspect.getdoc(real) or ""
        if _is_made_by_a_function(real) and "__init__" in vars(real):
            member.set_member("__init__", constructor := griffe.Function("__init__"))
            self._update(constructor, real.__init__)
        text = DOCTEST.sub(r"```pycon\n\g<0>\n```", text)
        member.docstring = griffe.Docstring(text, parent=member, **self._style)
        if member.is_function:
            written = {parameter.name: parameter for parameter in member.parameters}
            parameters = inspect.signature(getattr(real, "__func__", real)).parameters
            member.parameters = griffe.Parameters(
                *(written.get(name) or _describe(one) for name, one in parameters.items())
            )


def _is_made_by_a_function(real: Any) -> bool:
    """Whether it is the class of a corpus, which has no source of its own."""
    return inspect.isclass(real) and "_corpus" in vars(real)


def _outline_class(real: type) -> griffe.Class:
    bases = [f"{base.__module__}.{base.__name__}" for base in real.__bases__]
    outline = griffe.Class(real.__name__, bases=bases)
    for name in (name for name in vars(real) if not name.startswith("_")):
        kind = griffe.Function if callable(getattr(real, name)) else griffe.Attribute
        outline.set_member(name, kind(name))
    return outline


def _describe(parameter: inspect.Parameter) -> griffe.Parameter:
    annotation, default, empty = parameter.annotation, parameter.default, parameter.empty
    return griffe.Parameter(
        parameter.name,
        annotation=None if annotation is empty else _format_type(annotation),
        kind=griffe.ParameterKind[parameter.kind.name.lower()],
        default=None if default is empty else repr(default),
    )


def _format_type(annotation: Any) -> str:
    """As the source writes it: with the alias for a step, and without modules."""
    text = inspect.formatannotation(annotation)
    text = text.replace(inspect.formatannotation(StepLike), "StepLike")
    return re.sub(r"(\w+\.)+(?=\w)", "", text)
