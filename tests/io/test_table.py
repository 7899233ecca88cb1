import gzip
import re
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommendare import limits
from recommendare.errors import FormatError, LimitError
from recommendare.io.columns import Column
from recommendare.io.source_files import ParseError, SourceFile
from recommendare.io.table import open_delimited

COLUMNS = [Column("user", "integer", ("user id",)), Column("title"), Column("rating", "number")]
CSV = "user,title,rating\n1,Amélie,4.5\n2,Heat,3\n3,Léon,0.5\n"
BODY = CSV.partition("\n")[2]
EXPECTED_ROWS = [(1, "Amélie", 4.5), (2, "Heat", 3.0), (3, "Léon", 0.5)]


def read_table(content, block_bytes=2**20, columns=COLUMNS, **options):
    file = SourceFile.from_bytes("t.csv", content.encode() if isinstance(content, str) else content)
    table, column_map = open_delimited(replace(file, block_bytes=block_bytes), columns)
    return table.read(column_map, **options)


@pytest.fixture(params=[16, 2**20], ids=["many chunks", "one chunk"])
def block_bytes(request):
    return request.param


@pytest.mark.parametrize(
    "content",
    [
        *(text.replace(",", sep) for text in (CSV, BODY) for sep in (",", "\t", "::", "|", "  ", " , ")),
        *(text.replace(",", separator).replace(".", ",") for text in (CSV, BODY) for separator in "; "),
        *(CSV.encode(encoding) for encoding in ("utf-8-sig", "cp1252", "utf-16")),
        *(CSV.replace("\n", newline) for newline in ("\r\n", "\r", "\n\n", "\n,,\n", "\n# a, b, c\n", ",\n")),
        *(title + text for title in ("My ratings\n\n", "My ratings,,\n", "sep=,\n") for text in (CSV, BODY)),
        gzip.compress(CSV.encode(), mtime=0),
        CSV.rstrip(),
        " User ID ,TITLE, Rating\n" + BODY,
        'rating,title,user\n"4.5","Amélie","1"\n3,Heat,2.0\n"0,5",Léon,3\n',
    ],
)
def test_every_dialect_and_encoding_gives_the_same_rows(content, block_bytes):
    assert read_table(content, block_bytes).drop("line").rows() == EXPECTED_ROWS


@pytest.mark.parametrize("title", ["鄙爆祸傅鄙爆祸傅鄙", "Alien³", "Ça", "Брат", "½"])
def test_utf_8_is_not_detected_as_windows_1252(title):
    assert read_table(f"user,title,rating\n1,{title},4\n")["title"][0] == title


def test_quoted_cells_keep_their_line_numbers(block_bytes):
    text = 'user,title,rating\n\n1,"Two\nlong,\nlines",1\n2,"Crocodile" Dundee,2\n3,"a ""b""",3\n4,#Alive,4\n'
    assert read_table(text, block_bytes).select("line", "title").rows() == [
        (3, "Two\nlong,\nlines"),
        (6, '"Crocodile" Dundee'),
        (7, 'a "b"'),
        (8, "#Alive"),
    ]


def test_multiline_cell_does_not_affect_separator_inference(block_bytes):
    title = "a;1;2\n" * 50 + "end"
    assert read_table(f'1,"{title}",4\n', block_bytes).drop("line").rows() == [(1, title, 4)]


def test_backslash_escapes_and_unquoted_tsv_are_accepted(block_bytes):
    assert read_table(CSV + r'4,"A \"b\", c",3' + "\n", block_bytes)["title"][-1] == 'A "b", c'
    titles = read_table('1\t"Open\t3\n2\t"Big" Al\t4\n', block_bytes)["title"]
    assert titles.to_list() == ['"Open', '"Big" Al']


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("4,Up", "expected 3 columns and found 2"),
        ("4,Up,3,5", "expected 3 columns and found 4"),
        ("4,Up,", "the rating is missing"),
        ("4,Up,NaN", "the rating .* is not a number"),
        ("4,Up,good", "the rating 'good' is not a number"),
        ('4,Up,"1,234"', "the rating '1,234' could have a decimal comma"),
        ("4.5,Up,3", "the user '4.5' is not an integer"),
        ('4,"Up,3', "a quotation mark is never closed"),
    ],
)
def test_invalid_row_error_names_the_line(row, message, block_bytes):
    with pytest.raises(ParseError, match=f"t.csv, line 5: {message}") as raised:
        read_table(f"{CSV}{row}\n5,Big,1\n", block_bytes)
    assert (raised.value.label, raised.value.line) == ("t.csv", 5)


def test_invalid_first_row_is_not_treated_as_a_header():
    with pytest.raises(FormatError, match="line 1: the rating 'good'"):
        read_table("9,Up,good\n" + BODY)


def test_missing_column_error_lists_the_header():
    with pytest.raises(FormatError, match=r"line 1: no column is named rating.*user, title, stars"):
        read_table(CSV.replace("rating", "stars"))


def test_overlong_field_is_rejected():
    with pytest.raises(LimitError, match="line 5"):
        read_table(f"{CSV}4,{'x' * (limits.MAX_FIELD_LENGTH + 1)},3\n")


def parse_times(*cells, **options):
    text = "id;when\n" + "".join(f"1;{cell}\n" for cell in cells)
    frame = read_table(text, columns=[Column("id"), Column("when", "time")], **options)
    return [f"{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M}" for second in frame["when"]]


def test_time_formats_are_parsed():
    cells = [
        *("1710509400", "1710509400000", "1710509400.0", "1,710,509,400"),
        *("2024-03-15 13:30", "2024-03-15T14:30:00+01:00", "15.03.2024 13:30", "15/3/24 1:30 PM"),
        *("March 15, 2024 13:30", "Fri, 15 Mar 2024 13:30:00 GMT"),
    ]
    assert parse_times(*cells) == ["2024-03-15 13:30"] * len(cells)
    assert parse_times("20240315") == parse_times("15-Mar-24") == parse_times("45366") == ["2024-03-15 00:00"]


def test_day_and_month_order_is_inferred_from_the_whole_column(block_bytes):
    parse = partial(parse_times, block_bytes=block_bytes)
    assert parse("01/02/2024", "13/02/2024")[0] == "2024-02-01 00:00"
    assert parse("01/02/2024", "02/13/2024")[0] == "2024-01-02 00:00"
    assert parse("01/02/2024", day_first=True) == ["2024-02-01 00:00"]
    with pytest.raises(FormatError, match=r"line 3: .*day or the month first"):
        parse("01/01/2024", "01/02/2024")
    with pytest.raises(FormatError, match=r"line 3: .*inconsistent with those above"):
        parse("13/02/2024", "02/13/2024")


@given(st.binary() | st.text('12,;"\n\r\t #:.a/é').map(lambda text: (CSV + text).encode()))
def test_any_bytes_give_rows_or_an_error_that_names_the_file(content):
    try:
        frame = read_table(content)
    except FormatError as error:
        assert re.match(r"t\.csv(, line \d+)?: \w+ \S|t\.csv is damaged or cut off: ", str(error))
    else:
        assert frame.columns == ["line", "user", "title", "rating"]
