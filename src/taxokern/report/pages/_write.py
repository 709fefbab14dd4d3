"""Writing a result as one self-contained HTML file."""

import base64
import codecs
import hashlib
import io
import os
from importlib.resources import files
from typing import Any

import jinja2
import pandas as pd
from sklearn.base import BaseEstimator

from taxokern import __version__
from taxokern.evaluation import Analysis, Comparison, Evaluation
from taxokern.files._internal import atomic_write, write_csv
from taxokern.report.pages._model import model_page
from taxokern.report.pages._outcomes import held_out_page, outcome_page
from taxokern.report.pages._studies import analysis_page, comparison_page
from taxokern.report.pages._tables import first_rows

_SCRIPTS = "page.js", "photos.js", "saving.js"


def write_report(
    result: Evaluation | Comparison | Analysis | BaseEstimator,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    n_jobs: int | None = -1,
) -> None:
    """Write an HTML page that includes its images, works offline and makes no network request.

    Parameters
    ----------
    result : Evaluation, Comparison, Analysis or a fitted model
        The result of `evaluate`, `compare` or `analyze` in `taxokern.evaluation`. A model is
        reported on the rows that it held out in training.
    path : path
        The HTML file. An existing file is replaced only once the new one is complete.
    title : str, optional
        The page's heading.
    n_jobs : int, default=-1
        The number of threads that make thumbnails.

    Examples
    --------
    >>> write_report(evaluate(model, paths, labels), "report.html")  # doctest: +SKIP
    """
    if isinstance(result, BaseEstimator):
        write_template(path, "outcomes.html", held_out_page(result), title or "Model performance")
    elif isinstance(result, Evaluation) and result._task.name != "classification":
        write_template(path, "outcomes.html", outcome_page(result), title or "Model performance")
    elif isinstance(result, Evaluation):
        write_template(path, *model_page(result, n_jobs), title or "Model performance")
    elif isinstance(result, Comparison):
        values = comparison_page(result)
        write_template(path, "comparison.html", values, title or "Methods compared")
    elif isinstance(result, Analysis):
        write_template(path, "analysis.html", analysis_page(result), title or "Views analysed")
    else:
        raise TypeError(
            f"Cannot make a page of a {type(result).__name__}. Give the result of evaluate, "
            "compare or analyze in taxokern.evaluation, or a fitted model."
        )


def write_template(
    path: str | os.PathLike[str], template: str, values: dict[str, Any], title: str
) -> None:
    """Fill a file of templates/ that extends base.html, and write it whole or not at all."""
    with atomic_write(path) as file:
        html = _environment().get_template(template).render(values, title=title)
        file.write(html.encode("utf-8", "backslashreplace"))  # a file name need not be Unicode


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
        "points": lambda value: _formatted("{:+z.1f}", value, 100),
        "number": lambda value: _formatted("{:.2f}", value),
        "precise": lambda value: _formatted("{:.3f}", value),
        "figure": lambda value: _formatted(
            "{:,.0f}" if 1e3 <= abs(value) < 1e12 else "{:.4g}", value
        ),
        "whole": lambda value: _formatted("{:,.0f}", value),
        "p_value": lambda value: _formatted("{:.3f}", value).replace("0.000", "< 0.001"),
        "csv_address": _csv_address,
        "first_rows": first_rows,
    }
    environment.tests["missing"] = pd.isna
    folder = files("taxokern.report") / "templates"
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"zip": zip, "version": __version__, "script": script, "digest": digest}
    environment.globals["embedded"] = {}  # the thumbnails written so far, with their numbers
    return environment


def _csv_address(frame: pd.DataFrame) -> str:
    # Without the byte order mark, Excel garbles names that are not ASCII.
    (stream := io.BytesIO()).write(codecs.BOM_UTF8)
    write_csv(frame, stream)
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(stream.getvalue()).decode()


def _formatted(form: str, value: Any, factor: int = 1) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    return form.format(factor * value).replace("-", "\N{MINUS SIGN}")
