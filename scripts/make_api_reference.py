"""Write docs/api.md from the signatures and docstrings of every name in a package's `__all__`.

    python scripts/make_api_reference.py

It reads the source and imports none of it, so the page does not depend on what is installed.
"""

import ast
import re
import textwrap
from collections import defaultdict
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
INTRODUCTION = """\
# API reference

These names are the public API; anything else may change. Those in bold can also be imported from
`taxokern` itself. Estimators have scikit-learn's inherited methods too, such as `get_params`.
`scripts/make_api_reference.py` writes this page from the docstrings."""
LISTS = {"Parameters", "Attributes", "Returns", "Yields", "Raises"}


@cache
def statements(module):
    path = ROOT / "src" / module.replace(".", "/")
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(file.read_text(encoding="utf-8"))


def public_names(package):
    for node in statements(package).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    return []


def definition(module, name):
    """The module and the node that define `name`, or None if it is another library's."""
    for node in statements(module).body:
        if getattr(node, "name", None) == name:
            return module, node
        imports_ours = isinstance(node, ast.ImportFrom) and node.module.startswith("taxokern")
        if imports_ours and name in [alias.name for alias in node.names]:
            return definition(node.module, name)
    return None


def methods(module, node):
    """A class's own methods, then those of its bases in taxokern, by name."""
    found = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
    for base in node.bases:
        if parent := definition(module, ast.unparse(base)):
            for name, method in methods(*parent).items():
                if name not in found or (name != "__init__" and not ast.get_docstring(found[name])):
                    found[name] = method
    return found


def signature(name, function):
    if {"property", "cached_property"} & set(map(ast.unparse, function.decorator_list)):
        return name
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(function.args))})"


def code(text):
    return f"```text\n{text}\n```"


def prose(text):
    """Escapes what Markdown would take for emphasis or a tag, outside code."""
    escape = re.compile(r"(`+[^`]*`+)|[*<]")
    return escape.sub(lambda match: match[1] or f"\\{match[0]}", text)


def bullets(paragraph):
    """Each `name : type` line with the indented lines below it."""
    for entry in re.split(r"\n(?=\S)", paragraph):
        head, _, meaning = entry.partition("\n")
        name, _, kind = head.partition(" : ")
        kind = f" ({kind})" if kind else ""
        meaning = f": {' '.join(meaning.split())}" if meaning else ""
        yield prose(f"- `{name}`{kind}{meaning}")


def paragraphs(node):
    """A docstring in NumPy's style, as Markdown."""
    section = None
    for paragraph in filter(None, (ast.get_docstring(node) or "").split("\n\n")):
        if heading := re.match(r"(.+)\n-{3,}\n", paragraph):
            section, paragraph = heading[1], paragraph[heading.end() :]
            yield f"*{section}*"
        if section in LISTS and (heading or " : " in paragraph):
            yield "\n".join(bullets(paragraph))
        elif section in LISTS and paragraph.startswith(" "):
            yield prose(textwrap.indent(textwrap.dedent(paragraph), "  "))
        elif paragraph.startswith((">>>", " ")):
            yield code(textwrap.dedent(paragraph))
        else:
            yield prose(paragraph)


def fields(module, node):
    """A dataclass's positional and keyword-only fields, each with its bases' first."""
    positional, keywords = [], []
    for base in node.bases:
        if (parent := definition(module, ast.unparse(base))) and parent[1].decorator_list:
            positional, keywords = fields(*parent)
    current = keywords if "kw_only=True" in ast.unparse(node.decorator_list[0]) else positional
    for item in node.body:
        if isinstance(item, ast.AnnAssign) and ast.unparse(item.annotation) == "KW_ONLY":
            current = keywords
        elif isinstance(item, ast.AnnAssign):
            current.append(ast.unparse(item))
    return positional, keywords


def constructor(module, node):
    """That of a dataclass which users make themselves, and so has parameters."""
    if "Parameters\n" not in ast.get_docstring(node) or not node.decorator_list:
        return None
    positional, keywords = fields(module, node)
    arguments = ", ".join([*positional, *["*"] * bool(keywords), *keywords])
    return ast.parse(f"def __init__({arguments}): ...").body[0]


def entry(package, name, described):
    """`described` has the class under which each method first stood, to describe it only once."""
    module, node = definition(package, name)
    members = methods(module, node) if isinstance(node, ast.ClassDef) else {"__init__": node}
    yield f"### `{name}`"
    if call := members.get("__init__") or constructor(module, node):
        yield code(textwrap.fill(signature(name, call), 96, subsequent_indent="    "))
    yield from paragraphs(node)
    shared = defaultdict(list)
    for member, function in members.items():
        if member.startswith("_"):
            continue
        if (owner := described.setdefault(function, name)) != name:
            shared[owner].append(f"`{member}`")
        else:
            yield f"**`{signature(f'{name}.{member}', function)}`**"
            yield from paragraphs(function)
    for owner, names in shared.items():
        yield f"As in {link(owner)}: {', '.join(names)}."


def link(name):
    return f"[`{name}`](#{name.lower()})"


def page():
    folders = sorted(path.parent.name for path in ROOT.glob("src/taxokern/[!_]*/__init__.py"))
    folders.append("exceptions")
    packages = [f"taxokern.{name}" for name in folders if public_names(f"taxokern.{name}")]
    index, body, described = ["| Package | Names |", "| --- | --- |"], [], {}
    for package in packages:
        links = []
        body += [f"## `{package}`", *paragraphs(statements(package))]
        for name in public_names(package):
            links.append(f"**{link(name)}**" if name in public_names("taxokern") else link(name))
            body += entry(package, name, described)
        index.append(f"| `{package}` | {', '.join(links)} |")
    return "\n\n".join([INTRODUCTION, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
