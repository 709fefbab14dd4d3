"""What `fit` prints about a model that knows its classes by name."""

from typing import TYPE_CHECKING

from taxokern._messages import count, listed
from taxokern.cli._console import say

if TYPE_CHECKING:
    from taxokern.model._internal import NamedClassifier


def show_names(learner: "NamedClassifier") -> None:
    """Print which classes have names and which have photos, and how much the names count."""
    classes = learner.classes_
    named, learned = set(classes[learner.named_].tolist()), set(classes[learner.learned_].tolist())
    if not learned:
        say(f"{count(len(named), 'class')}, known by name alone: {listed(sorted(named), 3)}.")
    else:
        say(f"Names describe {len(named):,} of the {count(len(classes), 'class')}.")
        if only := sorted(named - learned):
            say(f"Known by name alone, and not in any held-out score: {listed(only, 3)}.")
        if only := sorted(learned - named):
            say(f"Known by labels alone: {listed(only, 3)}.")
    if learner._performance is None:
        say("The probabilities are not calibrated, and the accuracy is unknown.")
        say("To get both, label at least two images of each class.")
    else:
        weight = f"{learner.name_weight_:.2g}"
        say(f"Held-out images gave the names a weight of {weight}, where the labels have 1.")
