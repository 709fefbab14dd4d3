"""Record the public surface of the installed taxokern, which later versions must keep.

    python scripts/make_surface_snapshot.py > tests/fixtures/surface-VERSION.json

Run it once per release. tests/test_released_surface.py compares the source with every snapshot.

A package or class maps to a list of names, and an option with fixed choices to a list of those.
A function or command maps each argument to its kind and, unless it is required, "=" and its
default. The kind of a positional argument is its position.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import taxokern as tk
from taxokern.cli._app import app
from taxokern.views._internal import KERNELS, SCALES

OPERATORS = {"__call__", "__contains__", "__eq__", "__getitem__", "__iter__", "__len__", "__str__"}
WORDS = {"--kernel": KERNELS, "--scale": SCALES}  # choices that the usage line does not list


def examples():
    """Return, by class, a fitted object of each public class that is not a dataclass."""
    rng, codes = np.random.default_rng(0), np.arange(36) % 3
    table = pd.DataFrame(rng.normal(size=(36, 3)) + 3 * np.eye(3)[codes], columns=list("abc"))
    views, grid = tk.Views({"table": table}), {"ps": [2], "Cs": [1]}
    estimators = [
        *(tk.MKLClassifier(), tk.MKLClassifierCV(**grid), tk.model.KernelForest(**grid)),
        *(tk.LMNN(), tk.MultiMetricLMNN(), tk.TreeOfMetrics()),
        tk.TreeOfMetricsCV(sparsities=[0], disjoints=[0]),
        tk.FeatureSelector(fdr=1),
        tk.AttributeFeatures(pd.DataFrame(np.eye(3), columns=list("xyz"))),
    ]
    survival = pd.DataFrame({"time": np.exp(table["a"]), "event": 1})
    images = rng.integers(256, size=(2, 24, 24, 3), dtype=np.uint8)
    objects = [
        *(estimator.fit(table, codes) for estimator in estimators),
        tk.MKLRegressorCV(metric="none", **grid).fit(table, table["a"]),
        tk.MKLSurvivalCV(metric="none", **grid).fit(table, survival),
        tk.model.Model(tk.MKLClassifier()).fit(views, codes),
        tk.ImageFeatures([tk.features.FeatureSpec("HoG")], cache=False).fit(images),
        *(views, tk.features.FeatureCache(), tk.selection.MultilabelKFold()),
    ]
    return {type(example): example for example in objects}


def arguments_of(function):
    found = {}
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        kind = str(position) if argument.kind == argument.POSITIONAL_OR_KEYWORD else "keyword"
        if argument.kind == argument.POSITIONAL_ONLY:
            kind = f"only {position}"
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            found["*" if argument.kind == argument.VAR_POSITIONAL else "**"] = "any="
        elif argument.default is argument.empty:
            found[argument.name] = kind
        else:
            found[argument.name] = f"{kind}={argument.default!r}"
    return found


def is_ours(member):
    return getattr(member, "__module__", "").startswith("taxokern")


def class_surface(path, cls, example, is_promised):
    members = {name for name in dir(cls) if not re.match(r"_|set_\w+_request", name)}
    members |= {name for name in OPERATORS if is_ours(getattr(cls, name, None))}
    if dataclasses.is_dataclass(cls):
        members |= {field.name for field in dataclasses.fields(cls) if field.name[0] != "_"}
    members |= set(filter(is_promised, getattr(example, "__dict__", ())))
    yield path, sorted(members)
    arguments = arguments_of(cls)
    public = {name: form for name, form in arguments.items() if not name.startswith("_")}
    if all("=" in arguments[name] for name in arguments.keys() - public):  # else only we build it
        yield f"{path}()", public
    for name in sorted(members - OPERATORS):
        if callable(method := getattr(cls, name, None)) and is_ours(method):
            yield f"{path}.{name}()", arguments_of(method)


def python_surface(is_promised):
    yield "taxokern", sorted(tk.__all__)
    fitted = examples()
    for module in pkgutil.iter_modules(tk.__path__, "taxokern."):
        if "._" in module.name:
            continue
        package = import_module(module.name)
        if names := sorted(getattr(package, "__all__", [])):
            yield module.name, names
        for name in names:
            path, member = f"{module.name}.{name}", getattr(package, name)
            if isinstance(member, type) and issubclass(member, Exception):
                yield path, [base.__name__ for base in member.__mro__]
            elif isinstance(member, type):
                yield from class_surface(path, member, fitted.get(member), is_promised)
            elif callable(member):
                yield f"{path}()", arguments_of(member)


def command_surface(path, command):
    found = dict.fromkeys(command.context_settings.get("help_option_names", []), "flag=")
    positional = [p for p in command.params if p.param_type_name == "argument"]
    for option in command.params:
        kind = "values" if option.multiple or option.nargs != 1 else "value"
        kind = "flag" if getattr(option, "is_flag", False) else kind
        default = getattr(option.default, "value", option.default)
        names = [*option.opts, *option.secondary_opts]
        for name in [str(positional.index(option))] if option in positional else names:
            found[name] = kind if option.required else f"{kind}={default}"
        usage, _ = option.get_help_record(typer.Context(command)) or ("", "")
        listed = re.search(r"\w+(\|\w+)+", usage)  # as in "--method <mkl|tom|forest>"
        if choices := listed[0].split("|") if listed else WORDS.get(names[-1]):
            yield f"{path} {names[-1]}", sorted(choices)
    yield path, found
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_surface(f"{path} {name}", subcommand)


def surface(is_promised=bool):
    """Return the surface, with the attributes of objects for whose name `is_promised` is true."""
    commands = command_surface("$ taxokern", typer.main.get_command(app))
    return dict(python_surface(is_promised)) | dict(commands)


def main():
    pages = Path(tk.__file__).parents[2].glob("docs/*.md")
    words = {word for page in pages for word in re.findall(r"\b[^\W_]\w*", page.read_text("utf-8"))}
    entries = surface(words.__contains__).items()
    print("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries) + "\n}")


if __name__ == "__main__":
    main()
