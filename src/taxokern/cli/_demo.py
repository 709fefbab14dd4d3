"""`taxokern demo`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from taxokern._messages import count
from taxokern.cli import _flags as flags
from taxokern.cli._console import percent, say, show_table, write_page
from taxokern.cli._fit import show_classes, show_model
from taxokern.workflows import Options

if TYPE_CHECKING:
    from taxokern.workflows._internal import Demo

_TARGET = 0.95
_FOLDER = flags.option("-o --output", "DIR", "The folder for the images, models and report.")


def demo(
    *,
    output: Annotated[Path, _FOLDER] = Path("taxokern-demo"),
    options: Annotated[Options, flags.offer("run", without="seed")],
) -> None:
    """Try taxokern: train and compare four methods on built-in images."""
    from taxokern.workflows._internal import Demo

    say("The images are a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence).")
    steps = Demo(output, options)
    images, model_file, tom_file = steps.images, output / "model.tk", output / "tom.tk"
    training = ("fit", images, "--split", "train", "--taxonomy", steps.taxonomy_file)
    say("\n$ " + _command(*training, "-o", model_file))
    show_model(steps.fit_mkl(model_file, show_classes), model_file, "mkl", [])
    say("\n$ " + _command(*training, "--method", "tom", "--metric", "diagonal", "-o", tom_file))
    show_model(tom := steps.fit_tree_of_metrics(tom_file), tom_file, "tom", [])

    scores = steps.compare(tom)
    rows = [[str(name), *map(percent, row)] for name, row in scores.iterrows()]
    say(f"\nOn {count(len(steps.test), 'held-out image')}")
    show_table(["method", *scores.columns], rows, "lrrr")
    _show_coarse_answers(steps)
    report = output / "report.html"
    write_page(steps.evaluate(), report, "Fashion-MNIST: the taxokern demo", options.run.jobs)
    say(f"\nOpen {report} in a browser for MKL's scores, weights and mistakes.")

    careful, answers = ("--target-accuracy", str(_TARGET)), output / "predictions.csv"
    say("\nTry next:")
    say("  " + _command("similar", tom_file, steps.test.items[0]))
    say("  " + _command("evaluate", model_file, images, "--split", "test"))
    say("  " + _command("predict", model_file, images / "test", *careful, "-o", answers))
    say("  " + _command("fit", "FOLDER_OF_CLASS_FOLDERS", "-o", "model.tk"))


def _command(*words: str | Path) -> str:
    return shlex.join(["taxokern", *map(str, words)])


def _show_coarse_answers(steps: "Demo") -> None:
    """Print how often MKL is right if it may name an inner node, and an image where it does."""
    from taxokern.taxonomy._internal import node_text

    scores = steps.evaluate(_TARGET).scores["decisions"]
    say(
        f"\nWith --target-accuracy {_TARGET}, MKL names a group when it is unsure: "
        f"{percent(scores['accuracy'])} of its answers are right, "
        f"and {percent(scores['leaf_share'])} name one class."
    )
    answers = steps.model.decide(steps.X_test, target_accuracy=_TARGET)
    answers["item"] = steps.test.items
    for _, row in answers[answers["status"] == "coarse"].nsmallest(1, "training_rows").iterrows():
        say(
            f'  {row["item"]}: "{node_text(row["label"])}" ({percent(row["probability"])}), '
            f"perhaps {row['leaf']} ({percent(row['leaf_probability'])})"
        )
