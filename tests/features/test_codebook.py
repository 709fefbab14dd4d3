import numpy as np
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from taxokern.features._classical.codebook import fit_codebook


def cloud(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, 6)).astype(np.float32)


def fit(points, words, dimensions=6):
    return fit_codebook([points], words, dimensions, np.random.default_rng(0))


def test_search_mostly_finds_the_nearest_word():
    codebook, queries = fit(cloud(9000), 200), cloud(1000, seed=1)
    exact = cdist(queries @ codebook.projection[0], codebook.words).argmin(axis=1)
    assert np.mean(codebook.assign([queries]) == exact) > 0.85


def test_search_is_exact_when_it_visits_every_cell():
    codebook, queries = fit(cloud(900), 6), cloud(500, seed=1)
    exact = cdist(queries @ codebook.projection[0], codebook.words).argmin(axis=1)
    assert_array_equal(codebook.assign([queries]), exact)


def test_clusters_about_as_well_as_scikit_learn():
    points = cloud(5000)
    codebook = fit(points, 100)
    residuals = points @ codebook.projection[0] - codebook.words[codebook.assign([points])]
    assert (residuals**2).sum() < 1.1 * KMeans(100, random_state=0).fit(points).inertia_


def test_projection_keeps_the_widest_axes():
    points = cloud(2000) * np.float32([1, 1, 50, 1, 9, 1]) + np.float32([500, 0, 0, 0, 0, 0])
    assert abs(fit(points, 10, dimensions=2).projection[0]).argmax(axis=0).tolist() == [2, 4]


def test_shrinks_with_few_or_equal_descriptors():
    assert len(fit(cloud(300), 4000).words) == 10
    assert len(fit(cloud(1), 4000).words) == 1
    assert len(fit(np.zeros((3000, 6), np.float32), 4000).words) == 1


def test_exact_search_finds_the_nearest_word_in_the_original_space():
    codebook = fit_codebook([cloud(9000)], 200, 6, np.random.default_rng(0), exact=True)
    queries, words = cloud(700, seed=1), codebook.words @ codebook.projection[0].T
    assert_array_equal(codebook.assign([queries]), cdist(queries, words).argmin(axis=1))
