import numpy as np
import psycopg
import pytest
from scipy import optimize, stats
from support import create_table, read_csv, shared

from pg_spoor.base.queries import call

python = pytest.mark.python


def fits(db, counts, **options):
    db.execute("DROP TABLE IF EXISTS c")
    create_table(db, "c", "count float8", [(each,) for each in counts])
    return {row["family"]: row for row in call(db, "fit_counts", source="c", **options)}


def inverse_gaussian(x, mu, shape):
    curve = stats.invgauss(mu / shape, scale=shape)
    return np.where(x > 1, curve.sf(x - 0.5), 1) - curve.sf(x + 0.5)


def dgx(x, mu, sigma):
    every = np.arange(1, 20001)
    terms = stats.lognorm.pdf(every, sigma, scale=np.exp(mu))
    return terms[x - 1] / terms.sum()


def nbd(x, shape, scale):
    return stats.nbinom.pmf(x, shape, 1 / (1 + scale))


# For each family: its probabilities by scipy.stats, and the parameters to draw from.
FAMILIES = {
    "poisson": (stats.poisson.pmf, {"lambda": 3.5}),
    "shifted_poisson": (lambda x, rate: stats.poisson.pmf(x - 1, rate), {"lambda": 2}),
    "inverse_gaussian": (inverse_gaussian, {"mu": 6, "lambda": 4}),
    "zipf": (stats.zipf.pmf, {"s": 2.3}),
    "dgx": (dgx, {"mu": 1.5, "sigma": 0.9}),
    "nbd": (nbd, {"shape": 0.8, "scale": 5}),
    "truncated_nbd": (
        lambda x, *both: nbd(x, *both) / (1 - nbd(0, *both)),
        {"shape": 1.5, "scale": 4},
    ),
    "lsd": (stats.logser.pmf, {"q": 0.85}),
}


@python
def test_each_fit_is_the_maximum_that_scipy_finds_and_ranks_first_on_its_own_data(db):
    for family, (pmf, truth) in FAMILIES.items():
        every = np.arange(family not in ("poisson", "nbd"), 20001)
        chances = pmf(every, *truth.values())
        sample = np.random.default_rng(3).choice(every, 5000, p=chances / chances.sum())
        values, weights = np.unique(sample, return_counts=True)
        best = optimize.minimize(
            lambda point, pmf=pmf, values=values, weights=weights: (
                -weights @ np.log(pmf(values, *point))
            ),
            list(truth.values()),
            method="Nelder-Mead",
        )
        found = fits(db, sample.tolist())
        fit = found[family]
        assert fit["parameters"] == pytest.approx(dict(zip(truth, best.x, strict=True)), rel=1e-3)
        assert fit["aic"] == pytest.approx(2 * len(truth) + 2 * best.fun, abs=1e-2)
        aics = [each["aic"] for each in found.values() if each["aic"]]
        assert aics == sorted(aics)
        assert fit["aic"] < aics[0] + 2

        fitted = pmf(every, *(fit["parameters"][name] for name in truth))
        lows = [each.lower for each in fit["bins"]]
        assert fit["observed"] == np.histogram(sample, [*lows, np.inf])[0].tolist()
        expected = 5000 * np.add.reduceat(fitted, lows - every[0])
        assert fit["expected"] == pytest.approx(expected, rel=2e-3)
        test = stats.chisquare(fit["observed"], fit["expected"], ddof=len(truth))
        assert (fit["chi_square"], fit["p_value"]) == pytest.approx(tuple(test))
        gaps = np.cumsum(fitted - np.bincount(sample - every[0], minlength=len(every)) / 5000)
        assert fit["ks"] == pytest.approx(abs(gaps).max(), abs=1e-6)


@pytest.mark.public_data
@python
def test_cdnow_purchases_give_the_known_lsd_and_the_limits_are_named(db):
    customers = [row["customer"] for row in read_csv(shared("baskets/cdnow.csv.gz"))]
    found = fits(db, np.unique(customers, return_counts=True)[1].tolist())
    assert found["lsd"]["parameters"]["q"] == pytest.approx(0.8475, abs=5e-5)
    assert found["truncated_nbd"]["note"] == "this is the LSD limit"
    assert found["truncated_nbd"]["aic"] == pytest.approx(found["lsd"]["aic"] + 2, abs=0.01)


@python
def test_dgx_tends_to_zipf(db):
    found = fits(db, [1] * 900 + [2] * 50 + [3] * 20 + [40, 900, 100000])
    assert found["dgx"]["note"] == "this is the Zipf limit"
    assert found["dgx"]["log_likelihood"] == pytest.approx(found["zipf"]["log_likelihood"], abs=0.1)


@python
def test_a_family_that_cannot_fit_says_why_and_comes_last(db):
    for counts, fitting in (
        ([0, 0, None], {"poisson"}),
        ([0, 1, 9], {"poisson", "nbd"}),
        ([1, 1], {"poisson", "shifted_poisson"}),
        ([7] * 50, {"poisson", "shifted_poisson", "zipf", "lsd", "truncated_nbd"}),
        ([1, 2, 10**12], set(FAMILIES)),
    ):
        found = fits(db, counts)
        assert set(list(found)[: len(fitting)]) == fitting
        for family, fit in found.items():
            assert (
                (fit["aic"] is None) == (family not in fitting) == ("no fit" in (fit["note"] or ""))
            )


@python
def test_what_is_no_count_is_refused(db):
    for counts, message in (
        ([], "no counts"),
        ([1, -2], "-2 is not"),
        ([1.5], "1.5 is not"),
        (["NaN"], "NaN is not"),
    ):
        with pytest.raises(psycopg.DataError, match=message):
            fits(db, counts)
    with pytest.raises(psycopg.DataError, match="unknown family"):
        fits(db, [1], families="{normal}")


@python
def test_a_frequency_column_stands_for_repeated_rows(db):
    create_table(db, "h", "n int, times int", [(1, 4), (1, 2), (4, 3), (9, 0)])
    assert call(db, "fit_counts", source="h", counts="n", frequency="times") == list(
        fits(db, [1] * 6 + [4] * 3).values()
    )


def test_histograms_count_distinct_things_and_need_no_python(db):
    rows = [
        (1, "a", 7),
        (1, "a", 7),
        (1, "b", 7),
        (2, "a", 7),
        (3, "a", 8),
        (4, "c", None),
        (5, None, 8),
        (None, "a", 8),
    ]
    create_table(db, "b", "basket int, item text, who int", rows)
    expected = {
        "length": {1: 3, 2: 1},
        "item_frequency": {1: 2, 3: 1},
        "customer_baskets": {2: 2},
        "repeats": {1: 2, 2: 1},
    }
    for measure, histogram in expected.items():
        found = call(db, "basket_histogram", source="b", measure=measure, customer="who")
        assert {row["value"]: row["frequency"] for row in found} == histogram
