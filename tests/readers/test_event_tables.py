import io
import random
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet
import pytest
from log_samples import TEN, lines_of_json
from support import INPUTS

from pg_spoor.base.errors import InputError

CLEAN = 'actor,ts,event,session\nZoë,2026-03-03 10:00:00,"a, b",1\n007,2026-03-14 15:00:05,NA,2\n'
LATER = TEN.replace(day=14, hour=15, second=5)
EXPECTED = [(1, TEN, "Zoë", "a, b", "1"), (2, LATER, "007", "NA", "2")]
SEMICOLONS = CLEAN.replace(",", ";").replace('"a; b"', "a, b")
SAVED = {
    "clean": CLEAN,
    "semicolons": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "padded": SEMICOLONS.replace(";", " | "),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "NUL after a text": CLEAN.replace("NA", "NA\0"),
    "mac": CLEAN.replace("\n", "\r"),
    "title": 'Event,,,\n"March, all users\n\n' + CLEAN.replace("actor,ts,event", "User ID,TimeStamp,EVENT"),
    "camel case": CLEAN.replace("actor,ts,event", "customerId,createdAt,eventName"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n,,,,,\n\n"),
    "two headers": CLEAN.replace("\n007", "\nactor,ts,event,session\n007").rstrip(),
    "date and time": CLEAN.replace("ts", "Date,Time").replace("03 1", "03,1").replace("14 1", "14,1"),
    "json": lines_of_json(
        {"Actor": "Zoë", "ts": "2026-03-03T11:00:00+01:00", "event": "a, b", "session": 1},
        {"session": 2, "event": "NA", "ts": LATER.isoformat(), "Actor": "007"},
    ),
}  # fmt: skip


def times(*texts):
    return "ts;event\n" + "".join(f"{text};view\n" for text in texts)


@pytest.mark.parametrize("how", SAVED)
def test_a_table_gives_the_same_events_however_it_was_saved(read, how):
    log = read(SAVED[how])
    assert log.rows("id", "ts", "actor", "raw", "session") == EXPECTED
    assert (list(log.layout.extra_columns), log.rejected) == (["session"], [])


@pytest.mark.parametrize(
    "pair",
    [
        ("03/03/2026 10:00", "14/03/2026 15:00:05"),
        ("3/3/26 10:00 AM", "3/14/26 3:00:05 PM"),
        ("03.03.2026, 10:00", "14.3.2026 15.00.05"),
        ("2026/3/3 11:00 CET", "2026/03/14 17:00:05 UTC+2"),
        ("3 March 2026 10:00", "Sat, 14 Mar 2026 16:00:05 +0100"),
        ("Mar 3, 2026 10:00 am", "14-Mar-26 15:00:05"),
        ("03/Mar/2026:10:00:00 +0000", "Sat Mar 14 15:00:05 UTC 2026"),
        (
            "Tue Mar 03 2026 11:00:00 GMT+0100 (Central European Time)",
            "Sat Mar 14 16:00:05 CET 2026",
        ),
        ("2026-03-03T11:00+01:00[Europe/Paris]", "2026-03-14T15:00:05Z[UTC]"),
        ("03-03-26 10:00", "14-03-26 15:00:05"),
        ("1772532000", "1773500405,0"),
        ("1772532000000", "1,773,500,405,000"),
        ("20260303100000", "20260314150005"),
    ],
)
def test_other_spellings_give_the_same_times(read, pair):
    assert read(times(*pair)).column("ts") == [TEN, LATER]


def test_a_later_row_settles_whether_the_day_is_first(read):
    assert read(times("03/04/2026", "03/14/2026")).column("ts")[0].month == 3
    assert read(times("03/04/2026", "14/03/2026")).column("ts")[0].month == 4


@pytest.mark.parametrize(
    ("text", "time_format", "expected"),
    [
        ("03/04/2026", "dmy", "2026-04-03 00"),
        ("03/04/2026", "mdy", "2026-03-04 00"),
        ("03/04/2026", "%d/%m/%Y", "2026-04-03 00"),
        ("26-03-14", "ymd", "2026-03-14 00"),
        ("46084.5", "excel", "2026-03-03 12"),
        ("46084.5", "epoch", "1970-01-01 12"),
    ],
)
def test_an_ambiguous_time_needs_the_option(read, text, time_format, expected):
    with pytest.raises(InputError, match="--time-format"):
        read(times(text))
    assert f"{read(times(text), time_format=time_format).column('ts')[0]:%F %H}" == expected


@pytest.mark.parametrize("text", ["10:00", "March 3", "2026-02-30", "1.77E+09", "soon"])
def test_a_partial_time_is_rejected_and_not_completed(read, text):
    assert [each.line for each in read(times(text)).rejected] == [2]


def test_times_without_a_zone_are_in_the_given_one(read):
    assert read(times("2026-03-03 11:00"), timezone=ZoneInfo("Europe/Berlin")).column("ts") == [TEN]


def test_another_encoding_must_be_named(read):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode("cp1252"))
    assert read(CLEAN.encode("cp1252"), encoding="windows-1252").column("actor")[0] == "Zoë"


def test_other_columns_are_kept_under_names_that_are_free(read):
    log = read(
        "id;event;Page;xmin;Note;note;duration_ms\n7;a;/b;1;x;y;1,5\n", columns={"event": "page"}
    )
    kept = ("source_id", "source_event", "source_xmin", "note", "note_6", "duration_ms")
    assert log.rows("raw", *kept) == [("/b", "7", "a", "1", "x", "y", 1.5)]
    assert "--ts" in log.cautions and "--actor" in log.cautions


def test_a_quote_that_would_swallow_rows_is_an_error(read):
    with pytest.raises(InputError, match="line 2 is not closed"):
        read('actor,event\nann,"view\nbob,buy\n')


@pytest.mark.parametrize("weekday", ["Wed", "Wednesday,", "wed."])
def test_a_weekday_changes_nothing(read, weekday):
    for text, time_format in ("2026-03-04", None), ("04/03/2026", "dmy"), ("03/04/2026", "mdy"):
        log = read(times(f"{weekday} {text} 10:00"), time_format=time_format)
        assert log.column("ts") == [TEN.replace(day=4)]
    assert read(times(f"{weekday} 03/04/2026", "Sat 03/14/2026")).column("ts")[0].month == 3
    with pytest.raises(InputError, match="--time-format"):
        read(times(f"{weekday} 03/04/2026"))


def test_a_year_of_two_digits_that_may_come_first_is_not_taken_for_a_day(read):
    with pytest.raises(InputError, match="year first or last"):
        read(times("26/03/14", "26/03/15"))
    with pytest.raises(InputError, match="year first or last"):
        read(times("26/03/14 10:00", "26/03/14 11:00"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2.500", "1.200,5", "3,25", "1,250"], [2500, 1200.5, 3.25, 1.25]),
        (["2,500", "1,200.5", "1.250", "1,000,000"], [2500, 1200.5, 1.25, 1e6]),
        (["2 500", "1 200,5"], [2500, 1200.5]),
        (["1.5 ms", "\uff13\uff10"], [1.5, 30]),
        (["2.500", "7"], [2.5, 7]),
        (["2,500", "7"], [None, 7]),
    ],
)
def test_the_other_durations_show_which_mark_is_the_decimal_one(read, cells, expected):
    log = read("event;duration_ms\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert log.column("duration_ms") == expected


def test_a_databases_null_is_no_actor(read):
    assert read("actor,event\nNULL,a\n\\N,a\nNull,a\n").column("actor") == [None, None, "Null"]


def test_times_as_bare_digits_are_of_this_century(read):
    for text in ("2026030310", "202603031000", "20260303100000000", "1.772532E+12", "1.772532E9"):
        assert read(times(text)).column("ts") == [TEN], text
    log = read(times("0", "20260303100000"))
    assert (log.column("ts"), len(log.rejected)) == ([TEN], 1)


def test_nested_keys_can_be_named(read):
    text = lines_of_json({"who": {"Id": 7}, "context": {"page": {"name": "home"}}})
    log = read(text, columns={"actor": "who.id", "event": "context.page.name"})
    assert log.rows("actor", "raw") == [("7", "home")]


def test_errors_repeat_no_values(read):
    for text, options in [
        (times("11/12/2019"), {}),
        (times("19/11/12"), {}),
        ("ann,secret,2019-11-12\nbob,b,2019-11-12\n", {"columns": {"event": "what"}}),
        ("ann,secret\nbob,b\n", {}),
    ]:
        with pytest.raises(InputError, match="--") as error:
            read(text, **options)
        assert "secret" not in str(error.value) and "19" not in str(error.value)


def test_an_unknown_log_with_commas_is_not_taken_for_a_table(read):
    with pytest.raises(InputError, match="formats"):
        read("2026-03-03 10:00:00,123 INFO worker started, pid 7\n" * 3)


def test_rows_that_end_in_cr_may_have_line_breaks_in_their_cells(read):
    assert read('actor,event\rann,"a\nb"\rbob,c\r').column("raw") == ["a\nb", "c"]


def test_a_damaged_zip_archive_is_named_as_such(read):
    with pytest.raises(InputError, match="damaged"):
        read(b"PK\3\4\x14\0,\xff\n")


def test_a_workbook_gives_the_same_events(read):
    log = read((INPUTS / "events.xlsx").read_bytes())
    assert log.rows("id", "ts", "actor", "raw", "session") == EXPECTED


def test_the_sheet_with_events_is_read_and_the_others_are_named(read):
    log = read((INPUTS / "sheets.xlsx").read_bytes())
    assert log.column("raw") == ["March"]
    assert "left out: Notes, April" in log.cautions


def test_parquet_gives_the_same_events_and_its_nested_values_as_json(read):
    columns = {
        "Time": pa.array([TEN, LATER], pa.timestamp("ns", "Asia/Tokyo")),
        "event": pa.array(["a, b", "NA"]).dictionary_encode(),
        "session": [1, 2],
        "user": [{"id": "Zoë"}, {"id": "007"}],
    }
    pyarrow.parquet.write_table(pa.table(columns), data := io.BytesIO())
    log = read(data.getvalue())
    assert log.rows("id", "ts", "actor", "raw", "session") == EXPECTED
    assert log.column("user") == ['{"id":"Zoë"}', '{"id":"007"}']
    with pytest.raises(InputError, match="damaged"):
        read(data.getvalue()[:-9])


def test_rows_keep_their_lines_wherever_a_batch_ends(read, monkeypatch):
    monkeypatch.setattr("pg_spoor.readers.source.BATCH_CHARACTERS", 1)
    chance, text, rows, rejected = random.Random(0), "actor,event\n", [], []
    odd = [('a,"x\n\ny"', "x\n\ny"), ('a, "x, y"', "x, y"), ('a,5" disk', '5" disk'), ("a", None), ("", None)]  # fmt: skip
    for n in range(900):
        line, event = chance.choice(odd) if n // 150 % 2 else (f'a,"{n}"', str(n))
        rows += [(text.count("\n") + 1, event)] if event else []
        rejected += [text.count("\n") + 1] if line and not event else []
        text += line + "\n"
    log = read(text)
    assert (log.rows("line", "raw"), [each.line for each in log.rejected]) == (rows, rejected)


@pytest.mark.parametrize(
    ("row", "part"),
    [("ann,2026-03-03,", "event"), (",2026-03-03,a", "actor"), ("ann,soon,a", "ts")],
)
def test_a_column_that_leaves_out_many_rows_must_be_named(read, row, part):
    text = "actor,ts,event\n" + "ann,2026-03-03,a\n" * 70 + f"{row}\n" * 30
    with pytest.raises(InputError, match=f"30 of its 100 rows have no usable {part}.*--{part}"):
        read(text)
    assert len(read(text, columns={part: part}).events) == (100 if part == "actor" else 70)
