"""The classifier's default penalty, and the wrong labels that it finds."""

import numpy as np
import pytest
from marks import sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

from sklearn_robust import RobustSCOClassifier
from sklearn_robust._robust.linear._flips import leave_one_out
from sklearn_robust._rows import Rows
from sklearn_robust._sco import Logistic, Problem, solve


def embeddings(n=1000, d=60, k=5, spread=0.4):
    """Rows of unit length around a point for each class, and as many to test on."""
    rng = np.random.default_rng(0)
    y = rng.integers(k, size=2 * n)
    X = spread * rng.standard_normal((k, d))[y] + rng.standard_normal((2 * n, d))
    return normalize(X[:n]), y[:n], normalize(X[n:]), y[n:]


def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2] / 16, y[::2], X[1::2] / 16, y[1::2]


def flipped(y, share):
    rng, k = np.random.default_rng(1), y.max() + 1
    wrong = rng.permutation(len(y)) < share * len(y)
    return np.where(wrong, (y + rng.integers(1, k, len(y))) % k, y), wrong


def cross_validated(X, y, *test):
    """The accuracy of logistic regression at the penalty that a search finds."""
    search = GridSearchCV(LogisticRegression(max_iter=999), {"C": [0.01, 1, 100]}, cv=3)
    return search.fit(X, y).score(*test)


@pytest.mark.parametrize(
    "data", [embeddings, digits, lambda: embeddings(200, 600, 2, 0.1)]
)
def test_the_default_penalty_is_about_the_best(data):
    X, y, *test = data()
    model = RobustSCOClassifier(random_state=0).fit(X, y)
    assert model.support_.all()
    assert model.score(*test) > cross_validated(X, y, *test) - 0.02


@pytest.mark.parametrize("share", [0.1, 0.2])
@sweep("data", [embeddings, digits, lambda: embeddings(k=2, spread=0.5)])
def test_random_flips_are_found(data, share):
    X, y, *test = data()
    labels, wrong = flipped(y, share)
    model = RobustSCOClassifier(share, random_state=0).fit(X, labels)
    assert f1_score(wrong, ~model.support_) > 0.85
    assert model.score(*test) > cross_validated(X, labels, *test) - 0.02


@pytest.mark.slow
def test_flips_are_the_same_for_the_hinge_and_in_any_container():
    X, y, *_ = embeddings()
    labels, _ = flipped(y, 0.1)
    support = RobustSCOClassifier(random_state=0).fit(X, labels).support_
    hinge = RobustSCOClassifier(loss="hinge", random_state=1).fit(X[::-1], labels[::-1])
    assert_array_equal(hinge.support_[::-1], support)
    model = RobustSCOClassifier(random_state=0).fit(sparse.csr_array(X), labels)
    assert_array_equal(model.support_, support)


def test_more_flips_than_epsilon_give_a_warning():
    X, y, *_ = embeddings()
    with pytest.warns(ConvergenceWarning, match="raise `epsilon`"):
        RobustSCOClassifier(random_state=0).fit(X, flipped(y, 0.25)[0])


@pytest.mark.parametrize("link", [np.tanh, np.sign, np.arcsinh])
def test_a_curved_link_between_overlapping_classes_is_not_flips(link):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 3))
    y = link(2 * X[:, 0]) / 2 + rng.logistic(size=4000) > 0
    ours = RobustSCOClassifier(random_state=0).fit(X, y).predict_proba(X)
    theirs = LogisticRegression().fit(X, y).predict_proba(X)
    assert log_loss(y, ours) < log_loss(y, theirs) + 0.002


def test_leave_one_out_scores_are_near_those_of_refits():
    X, y, *_ = embeddings(60, 80, 2)
    X, loss = X * np.sqrt(80), Logistic(2)
    alphas = np.append(0, np.full(80, 4 / 60))  # C = 1, in the frame's units
    problem = Problem(Rows(X), y, loss, loss.frame(0, 1), True, alphas)
    fit = solve(problem, np.ones(60), rough=False)
    ours = leave_one_out(problem, fit, np.ones(60))[1]
    others = (np.arange(60) != i for i in range(60))
    refits = [
        LogisticRegression(tol=1e-8).fit(X[own], y[own]).decision_function(X[~own])[0]
        for own in others
    ]
    in_sample = problem.raw(fit.model)[0]
    assert np.std(ours - refits) < np.std(in_sample - refits) / 2
    assert_allclose(
        np.mean(ours * (2 * y - 1)), np.mean(refits * (2 * y - 1)), rtol=0.25
    )


def test_a_clump_of_documents_of_the_usual_length_is_removed():
    rng = np.random.default_rng(0)
    labels, lean = rng.integers(2, size=2000), rng.uniform(-1, 1, 800)
    rates = 8 / np.arange(20, 820) * (1 + np.outer(2 * labels - 1, lean))
    words = np.isin(np.arange(800), np.flatnonzero(lean < -0.5)[:30])
    counts = np.vstack([rng.poisson(rates), words * (rng.random((30, 800)) < 0.8)])
    model = RobustSCOClassifier(loss="hinge", alpha=0.05, random_state=0)
    model.fit(sparse.csr_array(counts), np.append(labels, [1] * 30))
    assert_array_equal(model.support_, np.arange(2030) < 2000)


@pytest.mark.parametrize("alpha", [0.01, "auto"])
@sweep("seed", range(4))
def test_errors_that_an_overfitted_model_gains_from_losing_are_no_group(seed, alpha):
    X = np.random.default_rng(seed).standard_normal((500, 200))
    model = RobustSCOClassifier(alpha=alpha, random_state=0)
    assert model.fit(X, X[:, 0] + X[::-1, 1] > 0).support_.all()


@pytest.mark.parametrize("n", [100, 2000])
def test_the_default_penalty_fades_with_repeated_rows_too(n):
    y = np.r_[np.arange(n) < 0.3 * n, np.arange(n) < 0.7 * n]
    model = RobustSCOClassifier().fit(np.repeat([[0], [1]], n, axis=0), y)
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.3, 0.7], atol=0.01)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("level", [-1.5, -2.5])
def test_the_rarer_outcome_of_a_category_keeps_its_weight(level, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.random((2000, 2)) < [0.35, 0.5], rng.random(2000)])
    logits = level + X @ [4, 0.5, -1] - 2.5 * X[:, 0] * X[:, 1]
    y = logits + rng.logistic(size=2000) > 0
    model = RobustSCOClassifier(random_state=0).fit(X, y)
    assert model.support_.all()


def test_short_texts_that_share_a_word_are_no_clump():
    rng = np.random.default_rng(0)
    words = np.minimum(rng.zipf(1.3, (2000, 3)), 999)
    X = normalize(sum(sparse.eye_array(1000).tocsr()[own] for own in words.T))
    y = rng.random(2000) < 0.15
    assert RobustSCOClassifier(random_state=0).fit(X, y).support_.all()
