"""What other packages may import beside the public names. It can change in any release."""

from taxokern.datasets._dataset import NoLabelsError, UnlabelledWarning
from taxokern.datasets._options import (
    COVARIATES,
    Options,
    kind_of,
    name_and_path,
    options_of,
    split_names,
    task_of,
)
from taxokern.datasets._read import read_batches
from taxokern.datasets.arrays._kernels import read_new_kernels, read_training_kernels
from taxokern.datasets.arrays._npz import write_npz
from taxokern.datasets.images._classes import spelled_as
from taxokern.datasets.images._folders import find_images
from taxokern.datasets.images._read import match_images, read_images
from taxokern.datasets.labels._cells import (
    MARK_COLUMN,
    find_label_column,
    has_escaped_labels,
    parse_labels,
)
from taxokern.datasets.labels._class_names import read_class_names
from taxokern.datasets.labels._label_file import with_single_labels
from taxokern.datasets.labels._lists import NO_SEPARATOR
from taxokern.datasets.labels._shares import read_shares
from taxokern.datasets.pairing._label_rows import IMAGE_COLUMNS, pair_label_file
from taxokern.datasets.tables._cut import Cut, plan_cut
