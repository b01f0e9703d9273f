"""Files as people save them give the right rows, or a message that names the cause and the fix."""

import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from majorant.svm.files import cells
from majorant.svm.files.data import read_data
from majorant.svm.files.layout import Layout, Options
from svm_command import predicted, run, trained, write

BODY = "2,1,café\n-1,0,thé\n1500.5,1,café\n-2.25,0,thé\n"
TABLE = "größe,b,kind\n" + BODY
X, Y = [[2, 1], [-1, 0], [1500.5, 1], [-2.25, 0]], ["café", "thé"] * 2
SIGNS = "a,b,y\n1,1,low\n0,0,low\n5,5,high\n6,6,high\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, label="kind", **options):
    return read_data(Path(write("table", content)), Layout(label=label), Options(**options))


def refusal(content, *options):
    return run("train", write("table", content), "model", *options, status=2).stderr


def prediction_refused(content, *options):
    return run("predict", write("new", content), "model", *options, status=2).stderr


def classes(content, *options):
    return json.loads(trained("table", content, *options))["classes"]


def labelled(*labels):
    return "x,y\n" + "".join(f"{10 * k * k},{label}\n" for k, label in enumerate(labels))


def with_answers(yes, no):
    return TABLE.replace(",1,", f",{yes},").replace(",0,", f",{no},")


SAVED = {
    **{name: TABLE.encode(name) for name in ("utf-16", "utf-16-le", "utf-32", "cp1252")},
    "capitals": "GRÖSSE,B,KIND\n" + BODY,
    "decomposed": unicodedata.normalize("NFD", TABLE),
    "yes and no": with_answers("Yes", "NO"),
    "t and f": with_answers("t", "f"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "thousands": TABLE.replace("1500.5", '"1,500.5"'),
    "both": TABLE.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "minus sign": TABLE.replace("-", "−"),
    "pandas index": "Unnamed: 0.1,Unnamed: 0," + TABLE.replace("\n", "\n7,8,")[:-4],
    "label as title": "Kind\n" + TABLE,
    "wrapped name": TABLE.replace(",b,", ',"b\n(mm)",'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_is_saved(content):
    data = read(content)
    assert (data.X.tolist(), data.labels.tolist()) == (X, Y)


@pytest.mark.parametrize("label", ["°C", "€", "sì", "Ã©", "はい"])
def test_utf_8_is_never_taken_for_another_encoding(label):
    assert read(f"x,kind\n1,{label}\n").labels.tolist() == [label]


def test_another_code_page_can_be_named():
    content = labelled("да", "нет").encode("cp1251")
    assert classes(content, "--label", "y", "--encoding", "cp1251") == ["да", "нет"]
    assert "no text encoding" in refusal(content, "--label", "y", "--encoding", "rot13")
    assert "not text in ascii" in refusal(content, "--label", "y", "--encoding", "ascii")


@pytest.mark.parametrize(
    "pair",
    [("3.1", "3.10"), ("007", "7"), ("Yes", "yes"), ("1000", "1e3"), ("a b", "a  b")],
    ids=str,
)
def test_labels_that_may_be_one_need_a_decision(pair):
    content = labelled(*pair, "other")
    message = refusal(content, "--label", "y")
    assert all(text in message for text in (*map(repr, pair), "line 2", "line 3", "--spellings"))
    assert classes(content, "--label", "y", "--spellings", "distinct") == sorted([*pair, "other"])
    assert classes(content, "--label", "y", "--spellings", "merge") == [pair[0], "other"]
    assert "lacks" not in run("predict", "table", "model").stderr


def test_another_spelling_is_not_counted_as_right():
    trained("table", labelled("3.1", "4"), "--label", "y")
    call = "predict", write("new", labelled("3.10", "4.0", "?")), "model"
    assert "50.00% (1/2); 1 rows have no label; 1 rows have a label" in run(*call).stderr
    assert "100.00% (2/2)" in run(*call, "--spellings", "merge").stderr


@pytest.mark.parametrize(
    "label", ["NA", "?", "n/a", "NULL", "#DIV/0!", "-", "Total", "Grand total"]
)
def test_a_label_that_may_be_no_class_needs_a_decision(label):
    content = labelled("a", "b", "a", label)
    assert f"line 5 of table has the label {label!r}" in refusal(content, "--label", "y")
    assert classes(content, "--label", "y", "--drop-label", label) == ["a", "b"]
    assert label in classes(content, "--label", "y", "--keep-label", label)


@pytest.mark.parametrize("last", ["12,12,Summe", "3,3,0.5"])
def test_a_row_of_sums_or_means_is_known_by_its_numbers(last):
    assert "line 6 of table" in refusal(SIGNS + last, "--label", "y")


def test_a_common_label_is_no_summary():
    assert classes(labelled(*["average", "total"] * 2), "--label", "y") == ["average", "total"]


def test_a_column_that_counts_the_rows_is_pointed_out():
    table = write("table", "id,y\n0,a\n1,a\n2,b\n3,b\n")
    assert "'id' only counts the rows" in run("train", table, "model", "--label", "y").stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n0,0\n,\n5,5\n", "line 3 of new has no value"),
        ('a,b\n0,0\n"",""\n5,5\n', "line 3 of new has no value"),
        (",\n5,5\n", "line 1 of new has no value"),
        ('a,b,note\n0,0,"x\n1,1,y\n5,5,z"\n', "line 2 of new has a quote that swallows"),
        ('note,a,b\n",0,0\n",5,5\n', "up to line 3"),
        ('a,note,b\n0,"x,0\n5,"y",5\n', "up to line 3"),
        ('a,b,note\n0,0,x\n5,5,"y\n', "line 3 of new has a quote that is never closed"),
        ('a,b,"note\n0,0,x"\n5,5,y\n', "takes rows into the header"),
        ("a,b\n0,2024_01\n", "'2024_01'"),
        ("a,b\n0,T\n0,2.5\n", "line 2 of new has 'T'"),
        ('a,b\n0.5,"1,234"\n', "decimals or thousands"),
        ("a;b\n0,5;1\n0.5;1\n", "line 3 of new has '0.5'"),
        ("0,1\n5,5\n", "--no-header"),
        ("5,5,1\n", "3 cells for the model's 2 features"),
    ],
)
def test_no_row_is_lost_or_misread_in_prediction(content, cause):
    trained("table", SIGNS, "--label", "y")
    assert cause in prediction_refused(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\n0,0\n\n5,5\n,\n,\n", ""),
        ("B,A\n0,0\n5,5\n", ""),
        ('a,b,note\n0,0,"one, two,\nthree, 4, five"\n5,5,6" wide\n', ""),
        ('a,b,note\n0,0,"x\n5,5,z"\n', "--quotes text"),
        ('a,b,note\n0,0,"x\n1,1,y"\n5,5,z\n', "--quotes multiline"),
        ("0,0\n5,5\n", ""),
        ("0,0,low\n5,5,high\n", ""),
        ("9,0,0,1\n9,5,5,1\n", "--ignore 1 --label 4"),
        ("0,1\n5,5\n", "--no-header"),
        ('a,b\n0.5,0\n0,"1,234"\n', "--decimal ."),
    ],
)
def test_each_row_gets_its_label(content, options):
    trained("table", SIGNS, "--label", "y")
    assert predicted(write("new", content), *options.split()) == ["low", "high"]


def test_a_blank_line_of_a_single_column_is_a_missing_value():
    trained("table", labelled("a", "b"), "--label", "y")
    assert "line 3 of new has no value" in prediction_refused("x\n0\n\n1\n")


def test_a_line_is_counted_past_a_cell_of_several_lines():
    content = 'x,y,note\n1,a,"two\nlines"\n2,NA,\n'
    assert "line 4 of table" in refusal(content, "--label", "y", "--ignore", "note")


def test_the_decimal_mark_is_remembered():
    content = "x;y\n1,125;low\n9,125;high\n"
    assert "'1,125'" in refusal(content, "--label", "y")
    assert "'1.125'" in refusal(content.replace(",", "."), "--label", "y")
    trained("table", content, "--label", "y", "--decimal", ",")
    for new in (content, "x\n1,125\n9,125\n", "1,125\n9,125\n", "x,y\n1.5,\n9.125,\n"):
        assert predicted(write("new", new)) == ["low", "high"]
    assert "decimals or thousands" in prediction_refused("x,y\n1.125,\n")


@given(st.floats(-1e9, 1e9), st.sampled_from(".,"), st.sampled_from(["", "other", "\xa0", "'"]))
def test_a_number_comes_back_with_any_marks(value, mark, thousands):
    thousands = cells.OTHER_MARK[mark] if thousands == "other" else thousands
    text = f"{value:,}".translate({ord("."): mark, ord(","): thousands})
    assert cells.number(text, mark, stated=True) == value
    assert (quick := cells.plain_numbers([text], mark)) is None or quick[0] == value


def test_without_a_header_columns_have_numbers():
    data = read(BODY, label="3")
    assert (data.X.tolist(), data.labels.tolist()) == (X, Y)
    # The number of the label's column is also a cell of the first row.
    trained("table", "1,p,0,0\n2,q,5,5\n", "--label", 1, "--ignore", 2)
    for new in ("1,p,0,0\n2,q,5,5\n", "p,0,0\nq,5,5\n", "0,0\n5,5\n"):
        assert predicted(write("new", new)) == ["1", "2"]
    assert "--header" in prediction_refused("a,b\n0,0\n5,5\n")
    assert predicted("new", "--header") == ["1", "2"]


def test_a_header_of_numbers_is_not_mistaken():
    assert read("0,1,2\n5,6,a\n7,8,b\n", label="2").X.tolist() == [[5, 6], [7, 8]]
    assert read("400,410,kind\n5,6,a\n").X.tolist() == [[5, 6]]
    assert "--header" in refusal("1,2,3\n5,6,0\n7,8,1\n", "--label", 3)
    assert "numbers from 1" in refusal("1,5,6\n0,7,8\n1,2,2\n", "--label", 0)
    assert "--no-header" in refusal("5,6,spam\n7,8,ham\n1,2,spam\n", "--label", "spam")
    assert "--no-header" in refusal(BODY, "--label", "kind")
    assert "1 to 3" in refusal(BODY, "--label", "kind", "--no-header")


def test_libsvm_rows_may_lack_their_labels():
    content = "# mesuré\n1 1:2\n-1 1:-2 # à part\n1:7\n".encode("latin-1")
    assert "line 4 of table has no label" in refusal(content)
    assert classes(content, "--drop-label", "") == ["-1", "1"]
    result = run("predict", write("new", "1:3\n 1:-3 2:1\n? 1:3\n-1 1:-3\n"), "model", "-q")
    assert (result.stdout.split(), result.stderr) == (
        ["1", "-1", "1", "-1"],
        "Accuracy = 100.00% (1/1); 3 rows have no label\n",
    )
    assert run("predict", write("new", "1:3\n\n"), "model", "-q").output == "1\n"
    assert "line 2 of new is blank" in prediction_refused("1:3\n\n1:-3\n")
