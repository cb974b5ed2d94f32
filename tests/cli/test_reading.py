"""A file gives the values that a person sees in it, or an error that says where and why not."""

import gzip
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuforest.cli.database import connect
from gpuforest.cli.reading import Reading
from gpuforest.cli.training import Roles, read_training

CLEAN = 'size,town,y\n1.5,Zürich,a\n-2,"Bath, UK",b\n,#1,a\n4,,b\n'
VALUES = {"size": [1.5, -2, None, 4], "town": ["Zürich", "Bath, UK", "#1", None], "y": list("abab")}
SEMICOLONS = CLEAN.replace(",", ";").replace("; UK", ", UK")
MANY = "x,z,y\n" + "".join(f"{i},{i % 7},{'ab'[i % 2]}\n" for i in range(300))


def read(content, name="data.csv", roles=None, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    training = read_training(Path(name), Reading(**options), roles or Roles("y"))
    return training.X.to_pydict() | {"y": training.y.tolist()}


def read_column(values, **options):
    return read("x\ty\n" + "".join(f"{value}\ta\n" for value in values), **options)["x"]


FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "bom": "\ufeff" + CLEAN,
    "bom and quoted name": "\ufeff" + CLEAN.replace("size", '"size"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Towns\n\n" + CLEAN,
    "title with a comma": "Towns, by size\n" + SEMICOLONS,
    "title of two fields": "Made by,me\n" + CLEAN,
    "delimiters after the rows": CLEAN.replace("a\n", "a,\n").replace("b\n", "b,\n"),
    "delimiter after the header": CLEAN.replace("y\n", "y,\n"),
    "title that starts with a quote": '"Big" towns\n' + CLEAN,
    "bom and title of two lines": '\ufeff"Towns\nby size"\n' + CLEAN,
    "padded title": "Towns,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "blank lines in crlf": ("\n\n" + CLEAN.replace("\n", "\n\n")).replace("\n", "\r\n"),
    "lines of spaces": CLEAN.replace("a\n", "a\n  \n"),
    "empty rows": CLEAN.replace("a\n", "a\n,,\n") + " , ,\n",
    "spaces": 'size , town, y\n 1.5 , Zürich, a \n-2, "Bath, UK", b\n , #1, a\n4\xa0, , b\n',
    "NA": CLEAN.replace("\n,", "\nNA,").replace(",,", ",NA,"),
    "question marks": CLEAN.replace("\n,", "\n?,").replace(",,", ", ?,"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "other spellings": CLEAN.replace("1.5", "+15E-1").replace("-2", "\N{MINUS SIGN}2.0"),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_that_people_save_read_alike(form):
    assert read(FORMS[form]) == VALUES


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (SEMICOLONS.replace("1.5", "1,5"), "line 2.*'1,5'.*--decimal ','", {"decimal": ","}),
        (CLEAN.encode("cp1252"), "line 2: not utf-8.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "line 1: not utf-8.*--encoding", {"encoding": "utf-16"}),
        (CLEAN.partition("\n")[2], "no column 'y'.*--no-header", {"names": "size,town,y"}),
        (CLEAN.replace("\n,", "\n-,"), "line 4.*'-'.*--missing", {"missing": ["-"]}),
        (CLEAN.replace("\n4", "\n$4"), r"line 5.*--unit '\$'", {"unit": ["$"]}),
        (CLEAN.replace('"', "'"), "line 3: 4 fields.*--quote", {"quote": "'"}),
        ("Made,by,me\n" + CLEAN, "no column 'y'.*--skip", {"skip": 1}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_reads_it(content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert read(content, **options) == VALUES


@pytest.mark.parametrize("name", ["two\nlines", "a,", 'a "b"'])
def test_an_odd_first_name_adds_and_loses_no_row(name):
    field = name.replace('"', '""')
    assert read(f'\ufeff"{field}",y\nu,a\n"v",b\n') == {name: ["u", "v"], "y": ["a", "b"]}


def test_skipped_lines_may_hold_anything():
    assert read('"Towns\n' + CLEAN, skip=1) == VALUES
    assert read(b"Z\xfcrich\n" + CLEAN.encode(), skip=1) == VALUES


def test_gzip_is_read_and_a_cut_one_refused():
    packed = gzip.compress(CLEAN.encode())
    assert read(packed, "data.csv.gz") == VALUES
    with pytest.raises(ValueError, match="not a whole gzip file"):
        read(packed[:-9], "data.csv.gz")


@pytest.mark.parametrize("line", [2, 150, 302])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,a,4", "4 fields"),
        ("1,2,a,", "4 fields"),
        ("1,a", "2 fields"),
        ('1,"2,a', "a quote"),
        ("x,2,a", "column 'x'"),
    ],
)
def test_a_malformed_row_is_an_error_with_its_line(row, message, line):
    lines = MANY.splitlines()
    lines.insert(line - 1, row)
    with pytest.raises(ValueError, match=f"line {line}: {message}"):
        read("\n".join(lines) + "\n")


@pytest.mark.parametrize("row", ["1,a", "oops,b,a", "1,b,"])
def test_line_numbers_count_titles_blank_lines_and_line_breaks_in_fields(row):
    with pytest.raises(ValueError, match="line 9: "):
        read(f'Title\nx,"z\nz",y\n1,"two\nlines",a\n\n,,\n2,b,b\n{row}\n3,b,a\n')


def test_late_values_are_read_as_they_stand():
    assert read(MANY + '3.7,"5",#a\n')["x"] == [*range(300), 3.7]
    assert read(MANY + f"{2**60 + 1},5,a\n")["x"][-1] == 2**60 + 1
    with pytest.raises(ValueError, match="line 302: not utf-8"):
        read(MANY.encode() + b"1,2,\xe9\n")


def test_leading_zeros_make_codes_unless_they_are_strays():
    zips = [*map(str, range(10_000, 10_300)), "02134"]
    assert read_column(zips) == zips
    assert read_column(zips, roles=Roles("y", numeric=["x"]))[-1] == 2134
    assert read_column(["007", "7", "A1"]) == ["007", "7", "A1"]
    assert read(MANY + "007,5,a\n")["x"][-2:] == [299, 7]


def test_no_character_starts_a_comment_or_joins_rows():
    words = ["#1", "'tis", "so", "dogs'", '5" nail', "back\\slash"]
    assert read_column(words) == words


def test_any_mark_can_be_named_as_the_delimiter():
    for mark in " :'":
        assert read("x y\n1 a\n2 b\n".replace(" ", mark), delimiter=mark)["x"] == [1, 2]


def test_a_backslash_may_escape_quotes():
    assert read('x,y\n"say \\"hi\\", ok",a\n"b",b\n')["x"] == ['say "hi", ok', "b"]


def test_a_file_of_decimal_commas_keeps_its_semicolons():
    content = "a;b;y\n" + "".join(f"{i},5;0,25;{i},75\n" for i in range(30))
    assert read(content, decimal=",")["y"] == [i + 0.75 for i in range(30)]


@pytest.mark.parametrize(
    ("texts", "message", "options", "values"),
    [
        (["1,200", "7"], "--decimal ',' or --thousands ','", {"thousands": ","}, [1200, 7]),
        (
            ["1.200,5", "7"],
            "--thousands '.' --decimal ','",
            {"thousands": ".", "decimal": ","},
            [1200.5, 7],
        ),
        (["1.200", "950"], "dot may group", {"thousands": ".", "decimal": ","}, [1200, 950]),
        (["7"] * 300 + ["1.200"], "line 302.*--decimal '.'", {"decimal": "."}, [7] * 300 + [1.2]),
        ([f"{i}kg" for i in range(30)], "--unit 'kg'", {"unit": ["kg"]}, list(range(30))),
        ([f"USD {i}.00" for i in range(30)], "--unit 'USD'", {"unit": ["USD"]}, list(range(30))),
        (["1\xa0200", "7"], "--thousands", {"thousands": " "}, [1200, 7]),
        (["12%", "-1.5 %"], "--unit '%'", {"unit": ["%"]}, [12, -1.5]),
        ([f"{i} kg" for i in range(30)], "--unit 'kg'", {"unit": ["kg"]}, list(range(30))),
        (
            ["none"] * 300 + ["1", "2"],
            "line 2.*--missing",
            {"missing": ["none"]},
            [None] * 300 + [1, 2],
        ),
    ],
)
def test_numbers_never_silently_become_categories(texts, message, options, values):
    with pytest.raises(ValueError, match=message):
        read_column(texts)
    assert read_column(texts, **options) == values
    assert read_column(texts, roles=Roles("y", categorical=["x"])) == texts


def test_a_mark_in_the_wrong_place_is_not_dropped():
    with pytest.raises(ValueError, match="'1,5'"):
        read_column(["1,200", "1,5"], thousands=",")
    with pytest.raises(ValueError, match="'1.200'"):
        read_column(["1,5", "1.200"], decimal=",")


def test_marks_that_the_eye_misses_leave_a_number_a_number():
    assert read_column(["\u200e1", "2\u200b", "\N{EN DASH}3"]) == [1, 2, -3]


@pytest.mark.parametrize("form", ["{}th", "{}A", "E{}.9", "ABC {}"])
def test_codes_with_digits_are_categories(form):
    codes = [form.format(i) for i in range(30)]
    assert read_column(codes) == codes


def test_a_number_can_mean_missing():
    assert read_column(["1", "-999", "-999.0"], missing=["-999"]) == [1, None, None]


def test_values_that_look_the_same_are_one_level():
    assert read_column(["Le Pré", "Le\xa0Pre\u0301", "le pré"]) == ["Le Pré", "Le Pré", "le pré"]


def test_the_usual_marks_can_be_values():
    assert read_column(["NA", "ZA", ""], default_missing=False) == ["NA", "ZA", None]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y",
        "%d-%b-%y", "%a, %d %b %Y", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f",
        "%m/%d/%Y %I:%M %p",
    ],
)  # fmt: skip
def test_dates_read_alike_in_any_spelling(spelling):
    moments = [datetime(2024, 2, 1, 15, 4), datetime(1999, 12, 31, 0, 30)]
    if "%M" not in spelling:
        moments = [moment.replace(hour=0, minute=0) for moment in moments]
    assert read_column([*(m.strftime(spelling) for m in moments), "NA"]) == [*moments, None]


def test_the_order_of_day_and_month_is_never_guessed():
    texts = ["01/01/2024", "01/02/2024"]
    with pytest.raises(ValueError, match="line 3.*'01/02/2024'.*--dates dmy or --dates mdy"):
        read_column(texts)
    assert read_column(texts, dates="dmy")[1] == datetime(2024, 2, 1)
    assert read_column(texts, dates="mdy")[1] == datetime(2024, 1, 2)
    with pytest.raises(ValueError, match="line 4.*'2023-02-30'"):
        read_column(["2023-02-27", "2023-02-28", "2023-02-30"])


def test_dates_with_the_month_in_words():
    days = [datetime(2024, 8, 1), datetime(2023, 9, 22)]
    assert read_column(["August 1st, 2024", "22 Sept 2023"]) == days
    assert read_column(["24-Aug-01", "23-Sep-22"], dates="ymd") == days


def test_a_year_of_three_digits_is_an_error():
    with pytest.raises(ValueError, match="line 4.*'1/2/202'"):
        read_column(["13/2/2024", "14/2/2024", "1/2/202"])


def test_other_kinds_of_column():
    assert read_column(["1:30 PM", "12:00 am"]) == [timedelta(hours=13.5), timedelta(0)]
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    assert read_column(["2024-01-01T14:00+02:00", "2024-01-01 12:00:00Z"]) == [noon, noon]
    lengths = [timedelta(hours=1.5), timedelta(days=2, seconds=1), timedelta(hours=-1)]
    assert read_column(["1:30", "2 days 00:00:01", "-1 days +23:00:00"]) == lengths
    assert read_column(["TRUE", "false", ""]) == [True, False, None]
    for texts in ["007", "7"], ["1.2.10", "1.3.11"], ["10.0.0.1", "10.0.0.2"], ["1st", "2nd"]:
        assert read_column(texts) == texts


def test_parquet_keeps_its_types_and_its_order_of_levels():
    grade = pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True)
    table = pa.table(
        {"grade": grade, "a.b": [date(2024, 1, 2), None], "x": ["1", "?"], "y": [1, 0]}
    )
    pq.write_table(table, "data.bin")
    X = read_training(Path("data.bin"), Reading(), Roles("y")).X
    assert X["grade"].type.ordered
    assert X["grade"].chunk(0).dictionary.to_pylist() == ["low", "high"]
    assert X["grade"].to_pylist() == ["high", "low"]
    assert X["a.b"].equals(table["a.b"])
    assert X["x"].to_pylist() == [1, None]


@pytest.mark.parametrize(
    "name",
    ["it's.csv", 'a"b.csv', "d*.csv", "d?ta.csv", "d[a]ta.csv", "a\\b.csv", "~", "{a,b}.csv",
     "y=1/data.csv", "s3://bucket/data.csv", "data.zst"],
)  # fmt: skip
def test_a_path_is_a_plain_local_path(name):
    Path("data.csv").write_text("size,town,y\n9,Decoy,c\n")
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    assert read(CLEAN, name) == VALUES


def test_names_and_marks_stay_text_in_sql():
    name = 'x\'); select "1" --'
    content = '"' + name.replace('"', '""') + "\",X,x,y\n1,2,3,a\nit's,5,6,b\n"
    assert read(content, missing=["it's"]) == {
        name: [1, None],
        "X": [2, 5],
        "x": [3, 6],
        "y": ["a", "b"],
    }


def test_duckdb_fetches_no_extension():
    settings = "autoinstall_known_extensions", "autoload_known_extensions"
    query = ", ".join(f"current_setting('{name}')" for name in settings)
    assert connect().sql(f"SELECT {query}").fetchall() == [(False, False)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("x,y\n", "has no rows"),
        ("x,x,y\n1,2,a\n", "2 columns named 'x'"),
        ("x,Y\n1,a\n", "Did you mean 'Y'"),
        ("1,y\n2,n\n3,y\n", "looks like data.*--no-header"),
        (b"PK\3\4...", "spreadsheet"),
        (b"PAR1\x15 cut short", "not a readable Parquet file"),
    ],
)
def test_a_file_without_a_usable_table_is_explained(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
