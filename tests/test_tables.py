import gzip
from datetime import date

import pytest
from source_records import column, read

from anglecam_scale.errors import UsageError

PLAIN = "filename,latitude,observed_on,plot\na.jpg,-45.5,2024-06-01,é\nb.jpg,7,2023-07-15,2\n"


@pytest.fixture
def table(tmp_path, make_request):
    def run(content):
        (tmp_path / "list").write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / "list", make_request(), "manifest")

    return run


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "sep=;\r" + PLAIN.replace(",", ";").replace(".5", ",5").replace("\n", ";\r"),
        "URL,example.org\n\n" + PLAIN.replace(",", "\t").replace("\nb", "\n  \n\t\t\nb"),
        PLAIN.replace("filename,latitude,observed_on", '"File Name", Latitude (°) ,ObservedOn'),
        PLAIN.replace("-45.5", "45.5° S").replace("7,", "\uff17,").replace("é", "e\u0301"),
        PLAIN.replace("2024-06-01", "6/1/24").replace("2023-07-15", "7/15/2023 1:05 PM"),
        PLAIN.replace("2024-06-01", "01/06/2024").replace("2023-07-15", "15/07/2023"),
        PLAIN.replace("2024-06-01", "1.6.2024").replace("2023-07-15", '"July 15th, 2023"'),
        PLAIN.replace("06-01", "06-01T23:30:00-07:00").replace("2023-07-15", "15-Jul-23"),
        gzip.compress(PLAIN.encode(), mtime=0),
    ],
    ids=range(10),
)
def test_other_spellings_give_the_same_values(table, content):
    rows = table(content)
    assert [(r["photo_id"], r["latitude"], r["observed_on"], r["extra:plot"]) for r in rows] == [
        ("a.jpg", -45.5, date(2024, 6, 1), "é"),
        ("b.jpg", 7, date(2023, 7, 15), "2"),
    ]


def test_a_partial_date_gives_only_what_it_says(table):
    rows = table("filename,observed_on\na.jpg,2024-06\nb.jpg,2024\nc.jpg,NA\n")
    assert [(r["observed_on"], r["month"]) for r in rows] == [(None, 6), (None, None), (None, None)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2024-06-01", "01/06/2024", "line 2: observed_on is '01/06/2024'. Its day could"),
        ("2023-07-15", "45122", "line 3: .*'45122'.* spreadsheet"),
        ("2023-07-15", "2023-02-30", "line 3: .*'2023-02-30'. Write dates"),
        ("2023-07-15,2", "13/7/2023,2\nc.jpg,1,7/13/2023", "line 4: .*13/7/2023, have the day"),
        (",7,", ",107,", "line 3: latitude is '107'. Write decimal degrees from -90"),
        (",7,", ",#REF!,", "line 3: latitude is '#REF!'"),
        ("-45.5", "-45,5", "line 2: 5 values under 4"),
        ("é", '"open', "line 2: a value opens with a quote"),
        ("plot", "Latitude", "columns 'latitude' and 'Latitude'"),
    ],
)
def test_a_doubtful_value_is_named_with_its_line(table, old, new, message):
    with pytest.raises(UsageError, match=message):
        table(PLAIN.replace(old, new))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_explained(table, encoding):
    with pytest.raises(UsageError, match="Save it as CSV UTF-8"):
        table(PLAIN.encode(encoding))


@pytest.mark.parametrize("row", ['a.jpg,"1,200"', "a.jpg;1.200"])
def test_thousands_are_not_taken_for_decimals(table, row):
    with pytest.raises(UsageError, match=r"line 2: .* thousands or decimals"):
        table(f"filename{row[5]}coordinate_uncertainty_m\n{row}")


def test_a_quoted_value_may_hold_line_breaks(table):
    rows = table('filename,note\na.jpg,"tall,\nand wide, too"\nb.jpg,\n')
    assert column(rows, "extra:note") == ["tall,\nand wide, too", None]


def stray_quotes(separator, rows_before):
    notes = ["plain"] * rows_before + ["a", '"open', "b", 'close"', "c"]
    rows = (f"https://example.org/{n}{separator}{note}\n" for n, note in enumerate(notes))
    return f"url{separator}note\n" + "".join(rows), notes


@pytest.mark.parametrize("rows_before", [0, 20_500])
def test_known_failure_13_stray_quotes_between_tabs_lose_no_row(table, rows_before):
    text, notes = stray_quotes("\t", rows_before)
    assert sorted(column(table(text), "extra:note")) == sorted(notes)


def test_known_failure_13_stray_quotes_between_commas_are_named(table):
    with pytest.raises(UsageError, match="line 3: a value opens with a quote"):
        table(stray_quotes(",", 0)[0])
