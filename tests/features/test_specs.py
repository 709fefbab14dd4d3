from collections import Counter

import pytest

from taxokern.features import FeatureSpec
from taxokern.features._classical.specs import PAPER, read_specs, require_distinct_names


def test_paper_has_32_kernels():
    families = Counter(spec.family for spec in PAPER for _ in spec.view_names)
    assert families == {"BoW-S": 15, "BoW-C": 8, "HoG": 4, "HoC": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_toml_gives_the_same_specs_as_python(tmp_path, encoding):
    path = tmp_path / "mine.toml"
    text = '[[features]]\nfamily = "BoW-S"\ncolours = "rgb"\ntilings = ["3x1", [2, 2]]\nwords = 9\n'
    path.write_text(text + '[[features]]\nfamily = "HoG"\nproduct = true\n', encoding, None, "\r\n")
    assert read_specs(path) == (
        FeatureSpec("BoW-S", "rgb", [(3, 1), (2, 2)], words=9),
        FeatureSpec("HoG", "grey", ["4x4", "8x8"], product=True),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("family = ", "not TOML"),
        ('family = "HoG"', r"\[\[features\]\] tables"),
        ("[[features]]\nwords = 5", "table 1: it needs a family"),
        ('[[features]]\nfamily = "HoG"\ncolors = "rgb"', "'colours'.*got 'colors'"),
    ],
)
def test_bad_toml_names_the_file(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(ValueError, match=f"mine.toml.*{message}"):
        read_specs(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "SIFT"}, "family must be one of 'BoW-S'"),
        ({"colours": "hue"}, "Only BoW-C"),
        ({"tilings": (2, 2)}, "tilings must be a list such as"),
        ({"tilings": ["0x1"]}, "from 1 to 32"),
        ({"words": 2.5}, "words must be a whole number"),
        ({"product": "no"}, "true or false"),
        ({"dimensions": 129}, "at most 128"),
        ({"family": "HoG", "words": 10}, "words does not apply to HoG"),
        ({"codebook": "forest", "exact": True}, "exact does not apply to a forest"),
    ],
)
def test_bad_specs(options, message):
    with pytest.raises(ValueError, match=message):
        FeatureSpec(**{"family": "BoW-S", **options})


def test_codebooks_need_names_of_their_own():
    first = FeatureSpec("BoW-S", tilings="1x1")
    require_distinct_names([first, FeatureSpec("BoW-S", seed=1), FeatureSpec("BoW-S", name="big")])
    with pytest.raises(ValueError, match="'sift-grey' twice"):
        require_distinct_names([first, FeatureSpec("BoW-S", tilings="2x2", words=50)])
