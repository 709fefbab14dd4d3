"""The flags of each group of options, and the arguments that several commands share.

To add an option, add a field to its class in `workflows/_options.py` and describe its flag here.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

TAXONOMY = "Taxonomy"
TAXONOMY_SOURCES = "FILE|wordnet|folders|learn"


def option(flags: str, metavar: str | None, help: str, **settings: Any) -> Any:
    """Return a command's own option. `flags` are its names, such as "-o --output"."""
    return typer.Option(*flags.split(), metavar=metavar, help=help, **settings)


def offer(groups: str, without: str = "") -> tuple[list[str], list[str]]:
    """Name the groups of `Options` that a command takes, and the fields that it leaves out."""
    return groups.split(), without.split()


def _flag(metavar: str | None, help: str, **checks: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **checks}


def _outcome(metavar: str | None, help: str) -> dict[str, Any]:
    return _flag(metavar, help, rich_help_panel="Measurements, survival and covariates")


def _fraction(help: str, min: float = 0, max: float = 1) -> dict[str, Any]:
    return _flag("FRACTION", help, min=min, max=max)


def _check_jobs(jobs: int) -> int:
    if jobs == 0:
        raise typer.BadParameter("give a number of threads, or -1 for every core.")
    return jobs


def _use_scheduler(context: typer.Context, address: str | None) -> str | None:
    """Run the rest of the command on the cluster. The command itself need not know."""
    if address is not None:
        from taxokern._cluster import connected

        context.with_resource(connected(address))
    return address


_READING = {
    "--labels": _flag(
        "FILE",
        "The labels of DATA: a table, COCO JSON or a folder of VOC XML. Can be repeated. A "
        "table may also bring covariates.",
    ),
    "--split": _flag("NAME", "Read only this subfolder or VOC image set, or a file's list of ids."),
    "--label-column": _flag(
        "NAME", 'The column of labels, or "last". Default: the model\'s, if any, or "label".'
    ),
    "--label-separator": _flag(
        "TEXT", 'What separates labels in a cell: ";", "space", "none", ...'
    ),
    "--single-label": _flag(None, "Each row has one label, whatever the form of the file."),
    "--groups": _flag("COLUMN", "Keep rows with the same value, such as a patient, in one fold."),
    "--id-column": _flag("NAME", "The column of row ids, on which tables are joined."),
    "--match-ids": _flag(None, "Match ids that differ in case, punctuation, a prefix or suffix."),
    "--drop": _flag("NAME,...", "Columns to ignore; * matches any text."),
    "--na-values": _flag("TEXT,...", "Further cell values that mean missing, such as -9999."),
    "--header": _flag(
        "[FILE=]LINE",
        "The line that names a table's columns: 3, 1-2 for two lines, or none.",
    ),
    "--ignore-folder": _flag(
        "NAME", "A folder of images to leave out, such as unsorted; repeatable."
    ),
    "--transpose": _flag(None, "Some tables have one row per feature, such as per gene."),
    "--precomputed": _flag(None, "DATA are kernel matrices, as tables, .npy files or an .npz."),
    "--view": _flag(
        "NAME=PATTERN", "Make a view of the matching columns, such as 'rna=rna_*'; repeatable."
    ),
    "--sets": _flag("VIEW=FILE.gmt", "Cut a view into one view per gene set; repeatable."),
    "--task": _outcome(
        None, "With regression, --label-column names measurements: one column, or several as A,B."
    ),
    "--time": _outcome("COLUMN", "The survival times. Needs --event."),
    "--event": _outcome(
        "COLUMN[=VALUE]",
        "1 where the event happened and 0 where the time is censored. For another coding, add the "
        "event's value, as in status=Dead.",
    ),
    "--adjust": _outcome(
        "NAME,...", "Covariates, which enter without a penalty: columns of any table, or views."
    ),
}
_IMAGES = {
    "--features": _flag(
        "SET[+SET]",
        "The image features: fast or paper (classical); dinov2, dinov2-base, siglip, hf:NAME or a "
        "folder (a pretrained network); or your own .toml file.",
    ),
    "--precision": _flag(
        "int8|float32", "The number format in which dinov2 and siglip run; auto is int8 on the CPU."
    ),
    "--pixel-range": _flag(
        "[BLACK,]WHITE", "The range of 16-bit and 32-bit pixels, such as 0,4095; auto finds one."
    ),
    "--strict": _flag(None, "Stop at an image that cannot be read, instead of skipping it."),
    "--device": _flag("NAME", "Where pretrained networks run, such as cuda."),
    "--cache": _flag("DIR", "The feature cache. Default: $TAXOKERN_CACHE, or your cache folder."),
    "--no-cache": _flag(None, "Neither read nor write the feature cache."),
}
_TAXONOMY = {
    "--taxonomy": _flag(
        TAXONOMY_SOURCES,
        "The tree of the classes: from a file, WordNet or nested class folders, or learned from "
        "the data. --method forest takes several.",
    ),
    "--ranks": _flag("A,B,...", "The columns of a taxonomy table, broadest rank first."),
    "--senses": _flag("FILE", "A table that gives the WordNet meaning (synset) of class names."),
    "--unmatched": _flag(None, "For names that WordNet lacks: an error (default), or the root."),
}
_LEARNER = {
    "--method": _flag(
        None, "mkl is multiple kernel learning, tom a tree of metrics, and forest joins the two."
    ),
    "--cv": _flag("N", "Cross-validation folds. Default: 3, or 4 for tom.", min=2),
    "--background": _flag("CLASS", "A label for rows that belong to no class, such as empty."),
    "--attributes": _flag("FILE", "Learn the attributes in this table, and classify by them."),
    "--metric": _flag(
        None,
        "The distance that is learned: diagonal weighs columns, and full their combinations too. "
        "Default: auto, the best for each view; full for tom, where diagonal selects features.",
    ),
    "--rule": _flag(None, "For tom: soft (default) gives probabilities; paper does not."),
    "--class-weight": _flag(
        "balanced|CLASS=W", "Make all classes count equally, or one count W times; repeatable."
    ),
    "--use-unlabelled": _flag(None, "Also learn the metrics from rows that have no label."),
    "--names": _flag(
        "FILE",
        "Recognise classes by their names, with or without labels. FILE has one name per line, or "
        "the columns label and description. The features are then siglip by default.",
    ),
}
_MKL = {
    "-p": _flag("P,...", "Norms to try, such as 1,4/3,inf: 1 picks few views, inf averages all."),
    "-C": _flag("C,...", "Values of C to try, such as 0.1,1,10. Larger ones regularise less."),
    "--full-grid": _flag(None, "Try every p and C in every fold, instead of dropping some early."),
    "--kernel": _flag(
        "[VIEW=]NAME", "auto (default), chi2, gaussian, laplace, linear or intersection."
    ),
    "--scale": _flag("[VIEW=]NAME", "Feature scaling: auto (default), none, standard, l1 or l2."),
    "--memory": _flag(
        "SIZE",
        "The memory budget, such as 4GB. Kernels that exceed it are approximated (analyze takes "
        "fewer rows), and fit stops before any other step that would. Default: half of the "
        "machine's or container's memory, which stops no other step.",
    ),
    "--landmarks": _flag("N", "Approximate the kernels from N rows. Default: if needed.", min=2),
}
_DECISIONS = {
    "--choose": _flag(
        None, "The most probable class (default), or the one likely nearest in the taxonomy."
    ),
    "--min-confidence": _fraction("Give the most specific answer that is at least this probable."),
    "--target-accuracy": _fraction(
        "Give the most specific answers that are right this often, for known classes."
    ),
    "--target-precision": _fraction(
        "Name a single class only where such answers are right this often, for known classes."
    ),
    "--prior": _flag(
        "training|uniform|FILE",
        "How common the classes are in this data: as in training (default), all alike, or as in "
        "a table with the columns label, and share or count.",
    ),
    "--unknown-rate": _fraction(
        "The fraction of rows of known classes to flag as unknown. Default: 0.05."
    ),
    "--top": _flag("K", "List, or score, the K most probable classes per row.", min=1),
    "--coverage": _outcome(
        "FRACTION", "How often a prediction interval should hold the true value. Default: 0.9."
    ),
    "--times": _outcome("T,...", "Add the probability of surviving each of these times."),
}
_COMPARISON = {
    "--methods": _flag(
        "NAME,...",
        'The methods, such as "MKL,lasso,random forest". Default: those that suit the data.',
    ),
    "--splits": _flag("N", "The number of random splits into training and test rows.", min=1),
    "--test-size": _fraction("The fraction of the rows that each split tests on.", 0.01, 0.99),
    "--folds": _flag("COLUMN", "Use your own folds. Rows whose cell is empty are left out."),
    "--score": _flag(
        "NAME",
        "accuracy, balanced_accuracy, mean_ap, auroc, f1, sensitivity or specificity; r2 or rmse; "
        "harrell_c, uno_c or ibs. Default: the first that suits the data.",
    ),
    "--permutations": _flag("N", "Refit MKL on N shuffles of the outcomes, for a p-value.", min=0),
    "--cv": _flag("N", "Cross-validation folds within each split's training rows.", min=2),
    "--metric": _flag(None, "The distance that MKL learns for each view, as in fit."),
}
_SCHEDULER = "Spread the work over a Dask cluster, given as tcp://HOST:8786."
_RUN = {
    "--seed": _flag("N", "The seed of all random choices.", min=0, max=2**32 - 1),
    "--jobs": _flag("N", "The number of threads; -1 uses every core.", callback=_check_jobs),
    "--scheduler": _flag("ADDRESS", _SCHEDULER, callback=_use_scheduler),
}
# Each group's heading in --help, and its flags.
GROUPS = {
    "reading": ("Reading the data", _READING),
    "images": ("Images", _IMAGES),
    "taxonomy": (TAXONOMY, _TAXONOMY),
    "learner": ("Learner", _LEARNER),
    "mkl": ("Multiple kernel learning", _MKL),
    "decisions": ("Turning probabilities into answers", _DECISIONS),
    "comparison": ("Comparison", _COMPARISON),
    "run": ("Running", _RUN),
}
CLASSES_ONLY = "task time event adjust"  # what a command that knows only classes leaves out
# A saved model decides these.
FROM_MODEL = (
    "groups transpose precomputed view sets task adjust features precision pixel_range seed"
)
UNLABELLED = f"{FROM_MODEL} label_separator single_label time event"  # --labels brings covariates
LOCAL = f"{UNLABELLED} scheduler"

_DATA = "Folders of images, a VOC folder, feature tables as [VIEW=]FILE, or .npz or .mat files."
Data = Annotated[list[str], typer.Argument(metavar="DATA", help=_DATA)]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by fit.")]
Report = Annotated[Path | None, option("--report", "FILE.html", "Also write an HTML report.")]
Json = Annotated[bool, option("--json", None, "Print one JSON object, with scores as fractions.")]
TableOutput = Annotated[
    Path | None, option("-o --output", "FILE", "A .csv, .xlsx or .jsonl file. Default: print CSV.")
]
Debug = Annotated[bool, option("--debug", None, "Show the traceback of an error.")]
