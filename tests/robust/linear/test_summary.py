"""The robust models' standard errors and intervals."""

import pickle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_robust_models import BINARY, COUNTS, THREE, X, Y, classifier, regressor

from sklearn_robust import PrivateHeavyTailedMean

DESIGN = sm.add_constant(X)
USERS = np.random.default_rng(0).integers(40, size=len(X))


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_matches_statsmodels(fit_intercept, held):
    theirs = sm.OLS(Y, DESIGN if fit_intercept else X).fit(cov_type="HC3", use_t=True)
    ours = regressor(fit_intercept=fit_intercept).fit(held(X), Y).summary(0.9)
    assert_allclose(ours.estimate, theirs.params)
    assert_allclose(ours.std_error, theirs.bse)
    assert_allclose(np.transpose([ours.lower, ours.upper]), theirs.conf_int(0.1), 1e-6)
    assert_allclose(ours.p_value, theirs.pvalues, 1e-4)


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (regressor(loss="poisson"), COUNTS, sm.families.Poisson()),
        (classifier(alpha=0), BINARY, sm.families.Binomial()),
    ],
)
def test_other_losses_match_statsmodels(model, y, family):
    theirs = sm.GLM(y, DESIGN, family).fit(cov_type="HC0")
    assert_allclose(model.fit(X, y).summary().std_error, theirs.bse, rtol=0.02)


@pytest.mark.slow
def test_three_classes_match_the_bootstrap():
    model, rng = classifier(0), np.random.default_rng(0)
    table = model.fit(X, THREE).summary()
    assert_array_equal(table.label, np.repeat([0, 1, 2], 4))
    draws = rng.integers(len(X), size=(100, len(X)))
    estimates = [model.fit(X[i], THREE[i]).summary().estimate for i in draws]
    assert_allclose(table.std_error, np.std(estimates, axis=0), rtol=0.25)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The intervals may not cover")
@pytest.mark.parametrize(
    ("n", "loss", "n_bad"),
    [(25, "squared_error", 0), (200, "squared_error", 15), (200, "quantile", 0)],
)
def test_intervals_cover(n, loss, n_bad):
    rng, truth, covered = np.random.default_rng(0), np.arange(8) / 4, []
    for _ in range(60):
        X = rng.standard_normal((n, 7))
        y = X @ truth[1:] + rng.standard_normal(n)
        X[:n_bad] += 8
        table = regressor(loss=loss).fit(X, y).summary()
        covered.append((table.lower < truth) & (truth < table.upper))
    assert 0.92 <= np.mean(covered) < 0.995


@pytest.mark.parametrize("unit", [1, 0.37])
def test_exposures_as_weights_match_statsmodels(unit):
    rng = np.random.default_rng(0)
    exposure = rng.integers(50, 500, len(X))
    claims = rng.poisson(exposure * np.exp(X[:, 0] / 2 - 3))
    theirs = sm.GLM(claims, DESIGN, sm.families.Poisson(), exposure=exposure).fit()
    ours = regressor(loss="poisson").fit(X, claims / exposure, unit * exposure)
    assert_allclose(ours.summary().std_error, theirs.bse, rtol=0.1)


@pytest.mark.parametrize("alpha", [0.01, 0.3])
def test_intervals_count_the_bias_of_a_penalty(alpha):
    table = regressor(alpha=alpha).fit(X, Y).summary()
    unbiased = sm.OLS(Y, DESIGN).fit().params
    assert np.abs(table.estimate - unbiased).max() > 1
    assert ((table.lower < unbiased) & (unbiased < table.upper)).all()


def test_separation_and_thin_tails_have_no_finite_interval():
    category = np.arange(len(X)) < 200
    table = np.column_stack([X[:, 0], category])
    counts = regressor(loss="poisson").fit(table, COUNTS * ~category).summary()
    assert_array_equal(np.isinf(counts.upper), [False, False, True])
    for model in (
        classifier(alpha=0).fit(X, X[:, 0] > 0),
        regressor(0, loss="quantile", quantile=0.99).fit(X[:100], Y[:100]),
    ):
        assert np.isinf(model.summary().upper).all()


def test_a_term_that_the_rows_leave_free_has_no_finite_interval():
    frame = pd.DataFrame(X, columns=list("abc")).assign(twin=X[:, 0])
    frame["lone"] = frame.index == 7
    table = pd.DataFrame(regressor().fit(frame, Y).summary()).set_index("term")
    assert list(table.index[np.isinf(table.upper)]) == ["a", "twin", "lone"]
    assert np.isinf(regressor().fit(X[:4], Y[:4]).summary().lower).all()


def test_it_prints_as_a_table():
    header, *lines = repr(regressor().fit(X, Y).summary()).splitlines()
    names = ["term", "estimate", "std_error", "lower", "upper", "p_value"]
    assert header.split() == names
    assert [line.split()[0] for line in lines] == ["intercept", "x0", "x1", "x2"]


def test_it_shows_in_a_notebook_with_names_as_text():
    names = ["<script>alert(1)</script>", "a & b", 'say "c"']
    frame = pd.DataFrame(X, columns=names)
    for table in (
        regressor().fit(frame, Y).summary(),
        PrivateHeavyTailedMean(10).fit(frame).summary().with_note("<b>ε</b>"),
    ):
        page = ElementTree.fromstring(table._repr_html_())
        assert [cell.text for cell in page.iter("th")] == list(table)
        assert [row[0].text for row in page.find("table/tbody")][-3:] == names
        assert [line.text for line in page.iter("p")] == table.note.splitlines()


def test_it_warns_if_too_many_rows_stand_apart():
    with pytest.warns(ConvergenceWarning):
        model = regressor().fit(X, Y + 50 * (np.arange(len(X)) % 3 == 0))
    with pytest.warns(UserWarning, match="may not cover") as caught:
        model.summary()
    assert caught[0].filename == __file__


def limits(table):
    return np.transpose([table.lower, table.upper])


def least_squares(X, y):
    return sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3", use_t=True)


@pytest.mark.filterwarnings("error")
def test_an_interval_reaches_to_the_tail_that_was_held_back():
    rng = np.random.default_rng(0)
    y = (X[:, 0] > X[:, 0].mean()) * 5 * rng.lognormal(0, 1, len(X)) + Y / 10
    model, theirs = regressor(0.1, max_shift=0).fit(X, y), least_squares(X, y)
    table, (lower, upper) = model.summary(), theirs.conf_int().T
    assert (np.abs(table.estimate - theirs.params) > 3 * theirs.bse).any()
    assert (table.lower <= np.minimum(lower + 1e-6, table.estimate)).all()
    assert (table.upper >= np.maximum(upper - 1e-6, table.estimate)).all()


def test_gross_errors_leave_the_interval_of_the_other_rows():
    bad = np.arange(len(X)) % 20 == 0
    y = X[:, 0] + np.random.default_rng(1).standard_normal(len(X))
    table = regressor().fit(X, y + 10 * bad).summary()
    clean = regressor(0).fit(X[~bad], y[~bad]).summary()
    assert_allclose(limits(table), limits(clean))


def test_an_interval_allows_for_a_group_just_past_the_tail():
    rng = np.random.default_rng(0)
    X, lump = rng.standard_normal((2000, 2)), np.arange(2000) < 100
    y = X[:, 0] + np.where(lump, rng.normal(11, 0.3, 2000), rng.laplace(size=2000))
    model = regressor(0.1).fit(X, y)
    assert not model.support_[lump].any()
    table, plain = model.summary(), least_squares(X, y).conf_int()
    assert table.lower[0] < 0
    assert_allclose(table.upper[0], plain[0, 1], 0.02)


@pytest.mark.parametrize("settings", [{}, {"alpha": 3}, {"max_shift": 0}])
def test_p_values_agree_with_the_intervals(settings):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 12))
    y = X @ np.linspace(-0.3, 0.3, 12) + rng.lognormal(size=300)
    model = regressor(0.1, **settings).fit(X, y)
    for level in 0.01, 0.5, 0.8, 0.95, 0.999:
        table = model.summary(level)
        without_zero = (table.lower > 0) | (table.upper < 0)
        assert_array_equal(table.p_value < 1 - level, without_zero)
    assert table.p_value[1:].min() < 0.05 < table.p_value.max()


def test_a_penalised_classifier_has_the_tests_of_the_plain_one():
    theirs = sm.GLM(BINARY, DESIGN, sm.families.Binomial()).fit(cov_type="HC0")
    table = classifier(0, alpha=1).fit(X, BINARY).summary()
    assert_allclose(table.std_error, theirs.bse, rtol=0.02)
    lower, upper = theirs.conf_int().T
    assert ((table.lower < lower) & (upper < table.upper)).all()


def test_a_lift_is_found_though_the_tail_is_held_back():
    rng = np.random.default_rng(0)
    treated = np.arange(10_000) % 2
    y = rng.lognormal(3, 1.5, 10_000) * (1 + 0.3 * treated)
    model = regressor().fit(
        treated[:, None], np.where(rng.random(10_000) < 0.02, -999, y)
    )
    assert model.stop_reason_ == "shift_limited"
    assert model.summary().p_value[1] < 0.01


@pytest.mark.parametrize("held", [np.asarray, sparse.csr_array])
def test_clustered_errors_match_statsmodels(held):
    rng = np.random.default_rng(0)
    y, weights = Y + np.sin(USERS), rng.random(len(X)) * (USERS != 3)
    used, names = weights > 0, [f"user {i}" for i in USERS]
    theirs = sm.WLS(y[used], DESIGN[used], weights[used]).fit(
        cov_type="cluster", cov_kwds={"groups": USERS[used]}, use_t=True
    )
    ours = regressor(0).fit(held(X), y, weights, groups=names).summary()
    assert_allclose(ours.std_error, theirs.bse)
    assert_allclose(limits(ours), theirs.conf_int(), 1e-6)
    assert_allclose(ours.p_value, theirs.pvalues, 1e-4)


def test_clustered_errors_of_many_pairs_match_statsmodels():
    rng = np.random.default_rng(0)
    X, pairs = rng.standard_normal((14_000, 40)), rng.permutation(14_000) // 2
    y = X[:, 0] + np.sin(pairs)
    theirs = sm.OLS(y, sm.add_constant(X)).fit("pinv", "cluster", {"groups": pairs})
    ours = regressor(0).fit(X, y, groups=pairs).summary()
    assert_allclose(ours.std_error, theirs.bse)


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (regressor(0, loss="poisson"), COUNTS, sm.families.Poisson()),
        (classifier(0, alpha=0), BINARY, sm.families.Binomial()),
    ],
)
def test_clustered_errors_of_other_losses_match_statsmodels(model, y, family):
    theirs = sm.GLM(y, DESIGN, family).fit(
        cov_type="cluster", cov_kwds={"groups": USERS}
    )
    ours = model.fit(X, y, groups=USERS).summary()
    assert_allclose(ours.std_error, theirs.bse, 1e-4)


def test_clusters_change_no_coefficient_and_leave_out_the_bad_rows():
    y = Y + 1000 * (bad := USERS < 2)
    model = regressor(0.1).fit(X, y, groups=USERS)
    assert_allclose(model.coef_, regressor(0.1).fit(X, y).coef_)
    clean = regressor(0).fit(X[~bad], y[~bad], groups=USERS[~bad])
    assert_allclose(limits(model.summary()), limits(clean.summary()))


def test_groups_pass_through_a_pipeline_and_routing():
    expected = regressor().fit(X, Y, groups=USERS).summary().std_error
    pipeline = make_pipeline(FunctionTransformer(), regressor())
    pipeline.fit(X, Y, robustscoregressor__groups=USERS)
    assert_allclose(pipeline[-1].summary().std_error, expected)
    with config_context(enable_metadata_routing=True):
        # Groups that are meant for the splitter alone need no word to the model.
        cross_validate(pipeline, X, Y, cv=GroupKFold(2), params={"groups": USERS})
        pipeline[-1].set_fit_request(groups=True)
        pipeline.fit(X, Y).fit(X, Y, groups=USERS)
    assert_allclose(pipeline[-1].summary().std_error, expected)


def test_groups_that_tell_nothing_or_are_malformed():
    table = regressor().fit(X, Y, groups=np.zeros(len(X))).summary()
    assert np.isinf(limits(table)).all()
    assert (table.p_value == 1).all()
    with pytest.raises(ValueError, match="an id for each"):
        regressor().fit(X, Y, groups=USERS[1:])
    with pytest.raises(ValueError, match="groups contains NaN"):
        regressor().fit(X, Y, groups=np.where(USERS, USERS, np.nan))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_stored_by_0_2_0_keeps_its_intervals():
    cases, X, y = pickle.loads(
        (Path(__file__).parents[2] / "stored/0.2.0.pkl").read_bytes()
    )
    model = cases[3][0]
    theirs = least_squares(X[model.support_], y[model.support_])
    assert_allclose(limits(model.summary()), theirs.conf_int(), 1e-6)


@pytest.mark.parametrize(
    ("model", "y"), [(regressor(0.1), Y), (classifier(class_weight="balanced"), BINARY)]
)
def test_vast_weights_give_the_fit_of_ordinary_ones(model, y):
    weights = np.random.default_rng(0).uniform(1, 2, len(X))
    expected = limits(model.fit(X, y, weights).summary())
    assert_allclose(limits(model.fit(X, y, 1e306 * weights).summary()), expected, 1e-4)


def test_refusals():
    with pytest.raises(NotFittedError):
        regressor().summary()
    with pytest.raises(ValueError, match="level"):
        regressor().fit(X, Y).summary(95)
    with pytest.raises(ValueError, match="at most 512"):
        regressor().fit(np.eye(20, 600), Y[:20]).summary()
    with pytest.raises(ValueError, match="3000 classes"):
        classifier().fit(np.ones((9000, 2)), np.arange(9000) % 3000)


@pytest.mark.parametrize("factor", [1.6, 2, 2.5])
@pytest.mark.parametrize("column", ["bmi", "bp"])
def test_an_interval_allows_for_slips_that_pass_for_a_tail(column, factor, request):
    if (column, factor) == ("bp", 1.6):
        reason = "slips about four deviations out are too near to be doubted"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    rows, targets = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    clean = sm.OLS(targets, sm.add_constant(rows)).fit().params[column]
    rows.loc[:19, column] *= factor
    table = pd.DataFrame(regressor().fit(rows, targets).summary()).set_index("term")
    assert table.lower[column] < clean < table.upper[column]
