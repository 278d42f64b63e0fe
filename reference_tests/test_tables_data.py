"""Data files as people save them give the clean file's numbers, or a message that names the cause."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from cvxtopo import DataWarning, InputError
from cvxtopo.matlab import read_variables
from cvxtopo.tables import pairwise_covariances, read_data

NAMES = ["Größe", "flow rate", "ID"]
VALUES = np.round(np.random.default_rng(0).uniform(-900, 2500, (20, 3)), 2)
FRAME = pd.DataFrame(VALUES, columns=NAMES)
DATES = pd.date_range("2024-01-29", periods=len(VALUES))
CLEAN = FRAME.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


def with_first(name, column, **options):
    return FRAME.set_axis(pd.Index(column, name=name)).to_csv(**options)


def grouped(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, **options)

    return write_and_read


SAVED_AS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands points": FRAME.map(grouped).to_csv(index=False, sep=";"),
    "currency": FRAME.map("${:,.2f}".format).replace(r"\$-", "-$", regex=True).to_csv(index=False),
    "brackets for minus": FRAME.map(lambda x: f"({-x})" if x < 0 else x).to_csv(index=False),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": lines("", HEADER, *ROWS[:3], "", ",,", "  ", *ROWS[3:], ",,", ""),
    "empty margins": lines(*(f",{row}," for row in (HEADER, *ROWS))),
    "padded title": lines("Plant survey,,", "Rows,20,", ",,", HEADER, *ROWS),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": lines(HEADER, "(m),(l/s),(A)", *ROWS),
    "group names": lines("inside,inside,outside", HEADER, *ROWS),
    "remark": lines(HEADER, *ROWS, "Source: the plant"),
    "totals": lines(HEADER, *ROWS, ",".join(f"{total:.2f}" for total in VALUES.sum(axis=0))),
    "labelled mean": with_first("date", DATES) + "Mean,1,2,3\n",
    "savetxt": "# " + CLEAN,
    "pandas index": FRAME.to_csv(),
    "pandas index saved twice": with_first("Unnamed: 0", range(20)),
    "shuffled pandas index": with_first(None, np.random.default_rng(0).permutation(20)),
    "R write.table": with_first(None, range(1, 21), index_label=False, quoting=2, sep=" "),
    "two header rows and an index name": pd.concat({"Close": FRAME}, axis=1)
    .set_axis(DATES.rename("Date"))
    .to_csv(),
    "Fortran exponents": FRAME.map("{:.6E}".format).replace("E", "D", regex=True).to_csv(index=False),
    "dates": with_first("when", DATES),
    "German dates": with_first("Datum", DATES.strftime("%d.%m.%Y"), sep=";", decimal=","),
    "serial dates": with_first("Datum", 45000 + np.arange(20) * 7 // 5),
    "time in seconds": with_first("Time (s)", np.sqrt(np.arange(20))),
    "a rounded clock": with_first("Uhr", np.round(np.arange(20) / 30, 3)),
    "serial dates, newest first": with_first("Tag", 45000 - np.arange(20) * 7 // 5),
    "identifiers": FRAME.assign(SampleID=VALUES[:, 0].round(), patient_id=VALUES[:, 1].round()).to_csv(),
    "numbered runs": FRAME.assign(Run=np.arange(20) // 5).to_csv(index=False),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, form, line_end):
    content = SAVED_AS[form]
    data = read(content.replace("\n", line_end) if isinstance(content, str) else content)
    assert list(data.names) == NAMES
    np.testing.assert_allclose(data.X, VALUES, rtol=1e-14)


@pytest.mark.parametrize("separator", [",", "\t", " ", "   "])
def test_a_headerless_file_keeps_its_first_row(read, separator):
    data = read(lines(*ROWS).replace(",", separator))
    assert data.names == ("x0", "x1", "x2")
    np.testing.assert_allclose(data.X, VALUES, rtol=1e-14)


@pytest.mark.parametrize("header", ["0,1,2", "7,B,9", "101,205,307"])
def test_numbers_can_name_columns(read, header):
    data = read(lines(header, *ROWS))
    assert (data.names, len(data.X)) == (tuple(header.split(",")), len(ROWS))


def test_the_samples_can_be_edited(read):
    X = read(CLEAN).X
    X.iloc[0, 0] = 7.0
    assert X.iloc[0].tolist() == [7.0, *VALUES[0, 1:]]


def test_wavelengths_can_name_columns(read):
    frame = pd.DataFrame(np.tile(VALUES, 3), columns=400.5 + np.arange(9) ** 1.5)
    data = read(frame.to_csv(index=False))
    assert (data.names[:2], len(data.X)) == (("400.5", "401.5"), len(frame))


def test_whole_numbers_are_nodes_unless_their_name_marks_labels(read):
    counts = pd.DataFrame(VALUES.round(), columns=["lipid", "NO", "COVID"])
    assert read(counts.to_csv(index=False)).names == tuple(counts)


def test_a_guessed_code_page_is_reported(read):
    assert "Windows-1252" in read(CLEAN.encode("cp1252")).notes[-1]
    with pytest.raises(InputError, match="byte-order mark"):
        read(CLEAN.encode("utf-16-le"))


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%Y%m%d", "%d.%m.%Y %H:%M"]
)
def test_returns_run_forwards_when_the_newest_row_is_first(read, spelling):
    prices = FRAME.abs().set_axis(pd.Index(DATES.strftime(spelling), name="Date"))
    for rows in (prices, prices[::-1]):
        data = read(rows.to_csv(), log_returns=True)
        np.testing.assert_allclose(data.X, np.diff(np.log(np.abs(VALUES)), axis=0))
    assert "reversed" in data.notes[-1]
    np.testing.assert_allclose(read(prices[::-1].to_csv()).X, prices[::-1])
    np.testing.assert_allclose(read(prices[::-1].to_csv(), time_series=True).X, prices)


def test_returns_need_rows_in_order_of_time(read):
    prices = FRAME.abs().set_axis(DATES.rename("Date"))
    two_series = pd.concat([prices.assign(site="a"), prices.assign(site="b")]).to_csv()
    with pytest.raises(InputError, match="row 22, column 'Date' has '2024-01-29' out of turn"):
        read(two_series, log_returns=True)
    assert len(read(two_series, log_returns=True, segment_column="site").X) == 38


def test_header_row_settles_what_is_ambiguous(read):
    text = lines(HEADER, "m,l,A", *ROWS)
    with pytest.raises(InputError, match=r"rows 1 and 2 .* --header-row"):
        read(text)
    assert list(read(text, header_row=1).names) == NAMES
    assert len(read(lines("0,1,2", *ROWS), header_row=0).X) == len(ROWS) + 1


def test_utf8_is_preferred_to_a_code_page_that_also_fits(read):
    assert read(lines("GRÖSSE Μ,b,c", *ROWS)).names[0] == "GRÖSSE Μ"


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(3, 30), st.integers(2, 6)),
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    header=st.booleans(),
    exponent=st.integers(-8, 8),
)
def test_any_table_survives_any_dialect(tmp_path_factory, seed, shape, dialect, header, exponent):
    values = np.random.default_rng(seed).normal(size=shape) * 10.0**exponent
    path = tmp_path_factory.mktemp("dialects") / "data.csv"
    frame = pd.DataFrame(values).add_prefix("n")
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], header=header, index=False)
    np.testing.assert_allclose(read_data(path).X, values, rtol=1e-11)


def test_binary_formats_give_the_same_table(tmp_path):
    FRAME.set_axis(DATES).to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    FRAME.set_axis(pd.Index(VALUES[:, 0].round(), name="key")).to_parquet(tmp_path / "a.parquet")
    FRAME.assign(when=DATES, flag=True).to_parquet(tmp_path / "b.parquet")
    scipy.io.savemat(tmp_path / "a.mat", {"Y": VALUES, "fs": 50, "labels": np.array(NAMES, dtype=object)})
    scipy.io.savemat(tmp_path / "b.mat", {"study": {"Y": VALUES, "labels": np.array(NAMES, dtype=object)}})
    np.savez(tmp_path / "a.npz", values=VALUES, names=NAMES)
    np.save(tmp_path / "a.npy", VALUES)
    for path in tmp_path.iterdir():
        data = read_data(path)
        assert list(data.names) == (["x0", "x1", "x2"] if path.suffix == ".npy" else NAMES)
        np.testing.assert_array_equal(data.X, VALUES)


def test_one_of_several_sheets_or_variables_must_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        (2 * FRAME).to_excel(book, sheet_name="Before", index=False)
        FRAME.to_excel(book, sheet_name="After", index=False)
    scipy.io.savemat(tmp_path / "study.mat", {"Before": 2 * VALUES, "After": VALUES})
    for name in ("book.xlsx", "study.mat"):
        with pytest.raises(InputError, match=f"'Before', 'After'; choose one, as in {name}:Before"):
            read_data(tmp_path / name)
        np.testing.assert_array_equal(read_data(f"{tmp_path / name}:after").X, VALUES)


def test_objects_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, {}]], dtype=object))
    with pytest.raises(InputError, match="pickled objects are never loaded"):
        read_data(tmp_path / "objects.npy")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.npy", "a.mat"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(InputError, match=f"{name}: this is not"):
        read(b"PK\x03\x04 damaged", name)


def test_no_damaged_byte_of_a_mat_file_crashes_the_interpreter():
    fields = {"X": VALUES[:2], "names": np.array(["a"], dtype=object), "I": scipy.sparse.csc_array(np.eye(2))}
    scipy.io.savemat(buffer := io.BytesIO(), fields)
    content, refused = buffer.getvalue(), 0
    for position, byte in itertools.product(range(128, len(content)), (0, 8, 14)):
        try:
            read_variables(content[:position] + bytes([byte]) + content[position + 1 :])
        except InputError:
            refused += 1
    assert refused > 100
    np.testing.assert_array_equal(read_variables(content)["I"], np.eye(2))


REFUSED = {
    "": "the file is empty",
    HEADER: "no rows of data",
    lines(
        "Title", "", HEADER, ROWS[0], "", "1.5,,2.5", *ROWS
    ): "row 6, column 'flow rate' has a missing value",
    lines(HEADER, *ROWS, "1.5,NA,2.5"): "row 22, column 'flow rate' has a missing value",
    lines(HEADER, "1.5,#DIV/0!,2.5", *ROWS): "row 2, column 'flow rate' has '#DIV/0!', not a number",
    lines(HEADER, *ROWS, "1.5,2.5,inf"): "row 22, column 'ID' is infinite",
    lines(HEADER, *ROWS, HEADER, *ROWS): "row 22, column 'Größe' has 'Größe', not a number",
    lines(HEADER, ROWS[0], "1,5,2.5,3.5", *ROWS): "row 3 has more than the expected 3 fields",
    lines("a,b,a", *ROWS): "more than one is called 'a'",
    lines("a,,c", *ROWS): "column 2 has numbers but no name",
    "a;b\n1,5;2,5\n3.5;4,5\n": "'3.5' in row 3 has a decimal point, but '1,5' in row 2",
    "a;b\n1,5;2,5\n3.125;4,5\n": "'3.125' in row 3, column 'a' could have a decimal mark",
    "a;b\n1,234;2\n3;4\n": "'1,234' in row 2 could have a decimal mark",
    "a,b,c\n1.5 kg,2,3\n2.5 kg,3,5\n": "column 'a' has values such as '1.5 kg'",
    "name,a\nx,1.5\ny,2.5\n": "at least 2 columns of numbers",
}


@pytest.mark.parametrize("content", REFUSED, ids=REFUSED.values())
def test_what_cannot_be_read_is_named(read, content):
    with pytest.raises(InputError) as caught:
        read(content)
    assert "data.csv: " in str(caught.value)
    assert REFUSED[content] in str(caught.value)


@pytest.mark.parametrize("row", [400, 2**17])  # pandas starts a new block at the second
@pytest.mark.parametrize("bad", ["1,5,2.5,3.5", "1,5,2,5,3,5", "1.5,oops,2.5"])
def test_a_fault_deep_in_a_long_file_is_found(read, bad, row):
    body = ROWS * (row // len(ROWS) + 2)
    with pytest.raises(InputError, match=f"(row|line) {row + 2}"):
        read(lines(HEADER, *body[:row], bad, *body[row:]))


def test_decimal_settles_an_ambiguous_number(read):
    assert read("a;b\n1,234;2\n3;4\n", decimal=",").X.iloc[0, 0] == 1.234
    assert read("a;b\n1,234;2\n3;4\n", decimal=".").X.iloc[0, 0] == 1234


def test_the_notes_say_what_became_of_each_column(read):
    with pytest.warns(DataWarning, match="'spare' has no values"):
        data = read(FRAME.assign(site="north", spare=np.nan, n=range(20)).to_csv(index=False))
    assert data.notes == (
        "20 rows of 3 nodes: 'Größe', 'flow rate', 'ID'.",
        "Not nodes: 'site' (not numbers), 'spare' (no values), 'n' (counts the rows).",
    )


def test_columns_are_matched_despite_case_and_spaces(read):
    text = FRAME.assign(run=["007", " 7"] * 10).to_csv(index=False)
    data = read(text, columns=["id,FlowRate"], segment_column="RUN")
    np.testing.assert_allclose(data.X, VALUES[:, [2, 1]])
    assert data.segments.tolist() == ["007", "7"] * 10
    assert read(text, index_column="id", segment_column="run").names == tuple(NAMES[:2])
    with pytest.raises(InputError, match="--columns: 'flow' is not one of"):
        read(text, columns=["flow", "ID"])


def test_log_returns_span_neither_segments_nor_gaps(read):
    text = "run,a,b\nx,1,1\nx,2,4\nx,,8\nx,16,16\nx,64,32\ny,1000,3\ny,500,6\n"
    data = read(text, segment_column="run", log_returns=True, missing="drop")
    np.testing.assert_allclose(data.X / np.log(2), [[1, 2], [2, 1], [-1, 1]])
    assert data.segments.tolist() == ["x", "x", "y"]
    with pytest.raises(InputError, match="row 3, column 'b' is 0"):
        read("a,b\n1,2\n3,0\n", log_returns=True)


def test_pairwise_covariances_agree_with_pandas(read):
    gappy = FRAME.mask(np.random.default_rng(1).random(FRAME.shape) < 0.2).dropna(how="all")
    found = pairwise_covariances(read(gappy.to_csv(index=False), missing="pairwise"))
    deviation = gappy.std(ddof=0).to_numpy()
    np.testing.assert_allclose(found.S[0], gappy.corr() * np.outer(deviation, deviation))
    assert found.n_samples == [min(len(gappy[[a, b]].dropna()) for a in NAMES for b in NAMES)]
