import numpy as np
import psycopg
import pytest
from scipy.stats import ks_2samp
from support import column, create_table

from pg_spoor.base.queries import call, value
from spoor_kernels.baskets.synthetic.histogram import even_grid, fit_histogram

pytestmark = pytest.mark.python

# Open from nine to five on weekdays, but for two holidays. Sales grow through the year.
TILL = """
CREATE TABLE till AS
SELECT basket, basket % 7 AS item, (day + time '9:00' + abs(hashint4(-basket)) % 480 * interval '1 min')::{} AS ts
FROM generate_series(1, 12000) AS basket,
     LATERAL (SELECT date '2025-01-06' + floor(364 * sqrt(abs(hashint4(basket)) % 9973 / 9973.0))::int) AS days (day)
WHERE extract(isodow FROM day) <= 5 AND day NOT IN ('2025-10-03', '2025-12-25')
"""


def make_twin(db, baskets):
    call(db, "train_baskets", model="m", source="till", ts="ts")
    db.execute("CREATE TABLE twin AS SELECT * FROM spoor.generate_baskets('m', %s)", [baskets])


def share(db, condition):
    return value(db, f"SELECT avg(({condition})::int)::float8 FROM twin")


@pytest.mark.parametrize(
    ("zone", "kind"),
    [("UTC", "timestamptz"), ("Europe/Berlin", "timestamptz"), ("Asia/Kolkata", "timestamp")],
)
def test_a_twin_keeps_hours_weekdays_holidays_and_the_trend(db, zone, kind):
    db.execute(f"SET timezone = '{zone}'; {TILL.format(kind)}")
    make_twin(db, 20_000)
    if kind == "timestamp":
        db.execute("SET timezone = 'UTC'")
    assert share(db, "extract(hour FROM ts) NOT BETWEEN 9 AND 16") < 0.001
    assert share(db, "extract(isodow FROM ts) > 5") == 0
    assert share(db, "ts::date IN ('2025-10-03', '2025-12-25')") == 0
    assert share(db, "extract(second FROM ts) = 0") == 1
    for part in ("epoch", "hour", "isodow"):
        real, made = (column(db, f"SELECT date_part('{part}', ts) FROM {x}") for x in ("till", "twin"))  # fmt: skip
        assert ks_2samp(real, made, method="asymp").statistic < 0.02


def test_dates_stay_dates_and_a_stray_time_moves_no_other(db):
    db.execute(f"SET timezone = 'UTC'; {TILL.format('date')}")
    db.execute("INSERT INTO till VALUES (-1, 1, '1970-01-01'), (-2, 1, 'infinity'), (-3, 1, NULL)")
    make_twin(db, 5000)
    assert share(db, "ts = ts::date AND extract(isodow FROM ts) <= 5 AND ts >= '2025-01-06'") == 1


def test_a_twin_that_stored_only_percentiles_draws_evenly_between_them(db):
    db.execute(f"SET timezone = 'UTC'; {TILL.format('timestamptz')} AND basket < 99")
    call(db, "train_baskets", model="m", source="till", ts="ts")
    db.execute("""
        UPDATE spoor._model_versions
        SET parameters = parameters - '{time_counts, utc_offsets, week, tick}'::text[] || '{"times": [0, 100, 1000]}'
    """)
    seconds = column(db, "SELECT date_part('epoch', ts) FROM spoor.generate_baskets('m', 8000)")
    counts, _ = np.histogram(seconds, [0, 50, 100, 550, 1000])
    assert counts == pytest.approx([2000] * 4, rel=0.07)


@pytest.mark.parametrize("seed", range(20))
def test_every_bin_has_enough_owners_and_counts_its_points(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(5, 400)
    values = np.floor(rng.lognormal(3, rng.uniform(0.1, 3), size) + 1000 * rng.poisson(0.1, size))
    owners = np.r_[np.arange(5), rng.zipf(1.5, size - 5) % 50]
    found = fit_histogram(values, owners, even_grid(1), int(rng.integers(1, 50)))
    bins = found.bins_of(values)
    assert size >= found.counts.sum() >= (bins >= 0).sum()
    assert found.counts[found.counts > 0].min() >= 5
    # A bin beside a gap also counts the points beyond its end.
    is_full = np.r_[False, found.counts > 0, False]
    for place in np.flatnonzero(is_full[:-2] & is_full[1:-1] & is_full[2:]):
        assert found.counts[place] == (bins == place).sum()
        assert len(set(owners[bins == place])) >= 5


def test_an_edge_is_a_mean_of_five_owners_however_many_points_one_has():
    values = np.array([10.0, 20, 30, 40, 75, 110, 120, 130, 140, *[185] * 30])
    found = fit_histogram(values, np.minimum(np.arange(39), 9), even_grid(1), 100)
    assert found.edges.tolist() == [35, 138]
    assert found.counts.sum() == 39


def test_a_price_or_time_of_four_customers_is_not_stored(db):
    db.execute("""
        SET timezone = 'UTC';
        CREATE TABLE b AS
        SELECT n AS basket, n % 3 AS item, n % 50 AS customer, 1.99 AS price,
               timestamptz '2025-01-06 09:00' + n % 5 * interval '1 day' + n % 479 * interval '1 min' AS ts
        FROM generate_series(1, 1000) AS n
        UNION ALL
        SELECT -n, 2 + n % 3, n % 4, 7777.77, '2025-01-10 22:43' FROM generate_series(1, 24) AS n
    """)
    call(db, "train_baskets", model="m", source="b", customer="customer", ts="ts", details=["price"])  # fmt: skip
    assert "7777.77" not in value(db, "SELECT spoor.export_model('m')::text")
    db.execute("CREATE TABLE twin AS SELECT * FROM spoor.generate_basket_details('m', 3000)")
    assert share(db, "(item::int > 2) = (details = '{}')") == 1
    assert share(db, "extract(hour FROM ts) BETWEEN 9 AND 16") == 1


def test_details_keep_each_items_values_together_and_change_no_basket(db):
    db.execute("""
        CREATE TABLE b AS
        SELECT n / 3 AS basket, item, (item + CASE WHEN quantity = 12 THEN 0.50 ELSE 0.99 END)::numeric(5, 2) AS price,
               quantity, nullif('say "' || item || '" \\', 'say "0" \\') AS "it's 100%"
        FROM generate_series(0, 5999) AS n,
             LATERAL (SELECT n % 5, CASE WHEN abs(hashint4(n)) % 10 < n % 5 THEN 12 ELSE 1 END) AS sold (item, quantity)
    """)
    call(db, "train_baskets", model="m", source="b", details=["price", "quantity", "it's 100%"])
    db.execute("""
        CREATE TABLE twin AS SELECT made.basket, made.item::int, price, quantity, "it's 100%"
        FROM spoor.generate_basket_details('m', 4000, 3) AS made, jsonb_populate_record(NULL::b, details)
    """)
    kinds = """SELECT DISTINCT item, price::text, quantity, "it's 100%" FROM {} ORDER BY 1, 2"""
    assert db.execute(kinds.format("twin")).fetchall() == db.execute(kinds.format("b")).fetchall()
    dozens = column(db, "SELECT avg((quantity = 12)::int)::float8 FROM twin GROUP BY item ORDER BY item")  # fmt: skip
    assert dozens == pytest.approx([0, 0.1, 0.2, 0.3, 0.4], abs=0.04)
    plain = "SELECT basket, item::int FROM spoor.generate_baskets('m', 4000, 3)"
    assert db.execute(plain).fetchall() == db.execute("SELECT basket, item FROM twin").fetchall()


def test_details_of_sessions_are_bounded_and_checked(db):
    rows = [(n, n // 2, "ab"[n % 2], n % 400 / 7) for n in range(2000)]
    create_table(db, "e", "id int, session int, event text, ms float8", rows)
    given = {"model": "m", "source": "e", "sessions": "e"}
    with pytest.raises(psycopg.errors.UndefinedColumn, match="no column price"):
        call(db, "train_baskets", **given, details=["price"])
    call(db, "train_baskets", **given)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="has no details"):
        call(db, "generate_basket_details", model="m", baskets=1)
    with pytest.raises(psycopg.Error, match="most rows have details that fewer than 5"):
        call(db, "train_baskets", **given, details=["ms", "id"])
    call(db, "train_baskets", **given, details=["ms"])
    made = call(db, "generate_basket_details", model="m", baskets=2000)
    values = {row["details"]["ms"] for row in made}
    assert len(values) == 200 and values <= {row[3] for row in rows}
    for damage in ("item = item + 1", "count = 0", "item = 1 - item"):
        with pytest.raises(psycopg.errors.DataCorrupted), db.transaction():
            db.execute(f"UPDATE spoor._basket_details SET {damage}")
            call(db, "generate_basket_details", model="m", baskets=1)
