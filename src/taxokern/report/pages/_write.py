"""One self-contained HTML file for a result."""

import base64
import hashlib
import os
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd

from taxokern import __version__
from taxokern.evaluation import Analysis, Comparison, Evaluation
from taxokern.files._internal import atomic_write
from taxokern.report.pages._model import model_page
from taxokern.report.pages._studies import analysis_page, comparison_page


def write_report(
    result: Evaluation | Comparison | Analysis,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    n_jobs: int | None = -1,
) -> None:
    """Write a page that holds its own images, works offline and makes no request.

    Parameters
    ----------
    result : Evaluation, Comparison or Analysis
        What `evaluate`, `compare` or `analyze` of `taxokern.evaluation` returned.
    path : path
        The HTML file. An old one is replaced only by a whole new one.
    title : str, optional
        The page's heading.
    n_jobs : int, default=-1
        Threads that make the thumbnails.

    Examples
    --------
    >>> write_report(evaluate(model, paths, labels), "report.html")  # doctest: +SKIP
    """
    with atomic_write(path) as file:
        if isinstance(result, Evaluation):
            html = _render("model.html", title or "How the model does", model_page(result, n_jobs))
        elif isinstance(result, Comparison):
            html = _render("comparison.html", title or "Methods compared", comparison_page(result))
        elif isinstance(result, Analysis):
            html = _render("analysis.html", title or "What the views hold", analysis_page(result))
        else:
            raise TypeError(
                f"Cannot make a page of a {type(result).__name__}. Give what evaluate, compare "
                "or analyze of taxokern.evaluation returned."
            )
        file.write(html.encode("utf-8", "backslashreplace"))  # a file name need not be Unicode


def _render(template: str, title: str, parts: dict[str, Any]) -> str:
    script = (files("taxokern.report") / "templates" / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        _environment()
        .get_template(template)
        .render(parts, title=title, version=__version__, script=script, script_hash=digest)
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("taxokern.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda value: _formatted("{:.1%}", value),
        "points": lambda value: _formatted("{:+.1f}", value, 100),
        "number": lambda value: _formatted("{:.2f}", value),
        "whole": lambda value: _formatted("{:,.0f}", value),
        "p_value": lambda value: _formatted("{:.3f}", value).replace("0.000", "< 0.001"),
    }
    environment.tests["missing"] = pd.isna
    return environment


def _formatted(form: str, value: Any, factor: int = 1) -> str:
    return (
        "\N{EN DASH}"
        if pd.isna(value)
        else form.format(factor * value).replace("-", "\N{MINUS SIGN}")
    )
