"""Tables as people save them give the clean file's numbers, or a message that names the cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import sandwich_opt as so
from sandwich_opt.io import read_table

CLEAN = "id,x,y\np1,1.5,-2.25\np2,30,0.125\np3,4e-3,7.5\n"
VALUES = [[1.5, -2.25], [30, 0.125], [0.004, 7.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def reader(content, *columns, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, *columns, **options)

    return reader


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        "sep=;\n" + GERMAN,
        GERMAN.replace(";", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").upper(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\r", 2).replace("125\n", "125\r\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("-2", "−2"),
        '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
        "Scan 12 of 2024\nOperator,7\n\n" + CLEAN,
        "Title,,\n=====\n" + CLEAN,
        CLEAN.replace("y\n", "y\n,mm,mm\n"),
        "# " + CLEAN.replace(",", " "),
        CLEAN.split("\n", 1)[1],
        CLEAN.replace("5\n", "5,\n"),
        CLEAN.replace("y\n", "y,note\n"),
        CLEAN.replace("y\n", "y\n---,---,---\n,millimeters,millimeters\n"),
        CLEAN.replace("p3", "# second pass\np3"),
        CLEAN.removeprefix("id,"),
        *(
            ("Größe\n" + CLEAN).encode(codec)
            for codec in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
        ),
    ],
)
def test_the_same_table_saved_otherwise(read, content):
    table = read(content)
    assert table.values.tolist() == VALUES
    assert [text.lower() for text in table.carried.iloc[:, 0]] == ["p1", "p2", "p3"]
    assert table.names in (["x", "y"], ["X", "Y"], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("30", ""), r"line 3 \(row 2\), column 2 \(x\).*missing"),
        (CLEAN.replace("30", "3O"), r"line 3 \(row 2\), column 2 \(x\).*'3O'"),
        (CLEAN.replace("30", "1e999"), "not a finite number"),
        (CLEAN.replace(",30", ""), "line 3.*2 fields.*`rows`"),
        (CLEAN.replace("p1,1.5,-2.25", "p1,NA,NA"), "line 2"),
        (CLEAN.replace("p1,1.5,-2.25", "p1,1.5"), "line 2"),
        (CLEAN.replace("p2", '"p2'), "line 3"),
        ("oops,2.5\n1.5,2\n3,4.5\n", "line 1"),
        ("1.5\n1.5,2,3\n3,4.5,1\n2,2,2\n", "line 1"),
        ("x,y,z\n1,2 mm,3\n4,5 mm,6\n", "column 2.*'2 mm'"),
        ("x\ty\n1,234\t5\n12,500\t6\n", "thousands.*`decimal`"),
        ("x;y\n1.5;2,5\n3;4\n", "mixes decimal marks"),
        ("0,1\n1.5,2\n3,4.5\n", "`header=True` or `header=False`"),
        ("".join(f"{i},{i * i}.5,0.{i}\n" for i in range(1, 9)), "counts the rows.*`columns`"),
        (CLEAN + "Total,31.504,5.375\n", "row 4.*summary.*`rows`"),
        (CLEAN.replace("p1,1.5,-2.25", "p1,ERR,ERR"), "line 2.*'ERR'"),
        (CLEAN.replace("p1,1.5,-2.25", "p1,,"), "line 2.*missing"),
        (CLEAN.replace("p2,30,0.125", "***,***,***"), "line 3"),
        ("Point No X Y\n1 0.5 0.1\n2 0.2 0.3\n5 0.4 0.9\n10 0.3 0.3\n", "counts the rows"),
        ("", "empty"),
        ("x,y\n", "no numbers"),
        (bytes(range(256)), "not text"),
    ],
)
def test_faults_are_located(read, content, message):
    with pytest.raises(so.InputError, match=message):
        read(content)


def as_csv(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


SPECTRA = np.random.default_rng(0).random((9, 8)).round(4)
NAMED = [[f"s{i}", *row] for i, row in enumerate(SPECTRA)]
WAVES, UNEVEN = range(400, 480, 10), [4001.2, 3950, 3700.5, 3100, 2950, 1700, 1650, 900]


@pytest.mark.parametrize(
    "rows",
    [
        [["sample", *WAVES], *NAMED],
        [["kind", *range(1, 9)], *NAMED],
        [["Probe", *UNEVEN], *NAMED],
        [WAVES, *SPECTRA],
        [np.arange(8) / 8, *SPECTRA],
        [[f'"{each}"' for each in (0.5, 0.1, 0.7, 0.2, 0.9, 0.3, 0.4, 0.6)], *SPECTRA],
        [["name", *"abcdefgh"], ["nm", *WAVES], *NAMED],
        [["", *WAVES], ["", *["nm"] * 8], *NAMED],
        [["band", *range(1, 9)], ["nm", *UNEVEN], *NAMED],
        [["sample", *range(1, 9)], ["nm", *WAVES], *NAMED],
    ],
    ids=range(10),
)
def test_a_header_of_numbers_is_never_fitted(read, rows):
    try:
        assert read(as_csv(*rows)).values.tolist() == SPECTRA.tolist()
    except so.InputError as error:
        assert "`header=True`" in str(error)
    assert read(as_csv(*rows), header=True).values.tolist() == SPECTRA.tolist()


def test_a_workbooks_header_of_numbers_as_text(tmp_path):
    frame = pd.DataFrame(SPECTRA[:, :3], columns=["0.7", "0.2", "0.5"])
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(so.InputError, match="`header=True`"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("width", [2, 3, 5, 12])
def test_plain_rows_are_no_header_and_no_total(read, width):
    for values in np.random.default_rng(width).normal(1, 1, (15, 12, width)).round(2):
        assert read(as_csv(*values)).values.shape == values.shape
    assert len(read("0,0,0\n90,0,0.01\n0,90,0.02\n90,90,0.03\n").values) == 4


@pytest.mark.parametrize("label", ["", "All", "Σ", None])
def test_a_row_of_totals_is_refused(read, label):
    sums = SPECTRA.sum(axis=0).round(3)
    rows = [*SPECTRA, sums] if label is None else [*NAMED, [label, *sums]]
    with pytest.raises(so.InputError, match="row 10.*summary.*1-9"):
        read(as_csv(*rows))
    assert read(as_csv(*rows), rows="1-9").values.tolist() == SPECTRA.tolist()


@pytest.mark.parametrize("name", ["diagnosis", "type", "anomaly_type"])
@pytest.mark.parametrize("codes", [(1, 2, 3), (2, 4)])
def test_classes_as_numbers_are_pointed_out(read, name, codes):
    rows = np.c_[SPECTRA[:, :2], np.resize(codes, 9)]
    assert f"({name}) holds only {codes[0]}" in read(as_csv(["a", "b", name], *rows)).notes[0]


def test_a_measured_column_beside_the_nominal_one_is_asked_for(read):
    x, y, z = SPECTRA.T[:3]
    for name, nominal in [("Z actual", 0 * z), ("height", 0 * z), ("ZMeas", x + y)]:
        text = as_csv([*"XYZ", name], *np.c_[x, y, nominal, z])
        with pytest.raises(so.InputError, match=rf"nominal.*\({name}\).*`columns`"):
            read(text, prefer=["xyz"])
    ring = as_csv("XYZI", *np.c_[x, y, 0 * z, z])
    assert read(ring, prefer=["xyz", "xy"]).names == list("XYZ")


def test_flags_settle_ambiguity(read):
    assert read("x\ty\n1,234\t5\n", decimal=".").values.tolist() == [[1234, 5]]
    assert read("0,1\n1.5,2\n", header=True).values.tolist() == [[1.5, 2]]
    assert read("0,1\n1.5,2\n", header=False).values.tolist() == [[0, 1], [1.5, 2]]
    assert read(CLEAN, "Y,2", rows="2-").values.tolist() == [[0.125, 30], [7.5, 0.004]]


def test_numeric_identifiers_and_labels_are_carried_as_text(read):
    table = read("ID,a,b,Label\n007,1.5,2,1\n010,2.5,3,0\n")
    assert table.names == ["a", "b"] and table.carried.to_numpy().tolist() == [
        ["007", "1"],
        ["010", "0"],
    ]


@pytest.mark.parametrize("name", ["Point Number", "PartNo", "Pt#", "patientId", "subject", "video"])
def test_identifier_names(read, name):
    assert read(f"{name},a,b\n70,1.5,2\n10,2.5,3\n").names == ["a", "b"]
    assert len(read(f"{name};a;b\n-7,5;1,5;2\n-1,25;2,5;3\n").names) == 3


def test_words_beside_numbers(read):
    assert read("Name\tX\tY\nPoint 1\t0.5\t2\nPoint 4\t1.5\t3\n").values.tolist() == [
        [0.5, 2],
        [1.5, 3],
    ]
    assert read("0,1,label\n0.5,2,cat\n1.5,3,dog\n").values.tolist() == [[0.5, 2], [1.5, 3]]


def test_a_workbooks_numbers_and_formulas(tmp_path):
    pd.DataFrame({"x": [1.234, 2.345], "y": [1, 2]}).to_excel(
        path := tmp_path / "a.xlsx", index=False, startcol=5
    )
    assert read_table(path, decimal=",").values.tolist() == [[1.234, 1], [2.345, 2]]
    pd.DataFrame({"x": [1.5, "=1+1", 3], "y": [1, "=2+2", 2]}).to_excel(path, index=False)
    with pytest.raises(so.InputError, match=r"line 3.*'=1\+1'"):
        read_table(path)


def test_a_report_with_a_summary_row(read):
    rows = "".join(f"  {i} Point   +00{i}.50  -001.25  +000.0{i}   \n" for i in range(1, 7))
    report = (
        f"D:\\runs\\plate 3.RTN\n{'=' * 40}\nStep Feature  X Place Y Place  Z Place  "
        f"Size\n{'=' * 40}\n{rows}  7 Plane +1.0 +1.0 +1.0 -088:10:05 1 2...\n"
    )
    with pytest.raises(so.InputError, match=r"row 7\).*`rows`"):
        read(report, "3-5")
    assert read(report, "3-5", rows="1-6").values[-1].tolist() == [6.5, -1.25, 0.06]


@pytest.mark.parametrize(("sep", "decimal"), [(",", "."), (";", ","), (" ", ".")])
def test_a_long_table_is_read_exactly_and_checked_to_its_end(read, sep, decimal):
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((6000, 3)), columns=list("xyz"))
    text = "Scan\n" + frame.to_csv(sep=sep, decimal=decimal, index_label="id")
    assert np.array_equal(read(text).values, frame) and read(text).carried["id"].iloc[-1] == "5999"
    for fault in ("1 2 3", "1 2 3 4 5", "1 2 nan 4", "1 2 x 4"):
        with pytest.raises(so.InputError, match="line 6003"):
            read(text + fault.replace(" ", sep))


def test_odd_lines_are_placed_in_any_block(read, monkeypatch):
    monkeypatch.setattr("sandwich_opt.io._delimited._BLOCK_BYTES", 1000 - 3 * 2**15)
    rows = [f"{i * i};{i % 7};" for i in range(2000)]
    rows[1500:1500] = [";;", "", "# a pause", "2,5;1;late"]
    table = read(text := "x;y;note\r\n" + "\r\n".join(rows), rows="1500-1502")
    assert table.values.tolist() == [[1499**2, 1], [2.5, 1], [1500**2, 2]]
    assert table.carried["note"].tolist() == ["", "late", ""] and "line 1504" in table.notes[0]
    with pytest.raises(so.InputError, match=r"line 2006 \(row 2002\) has 2 fields"):
        read(text + "\r\n1;2")


def test_workbooks_arrays_and_compressed_text(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), name="table.csv.gz").values.tolist() == VALUES
    pd.DataFrame(VALUES, columns=["x", "y"]).to_excel(
        tmp_path / "a.xlsx", startrow=2, startcol=1, index=False
    )
    np.save(tmp_path / "a.npy", VALUES)
    np.savez(tmp_path / "a.npz", X=VALUES, y=[4, 5, 6])
    savemat(tmp_path / "a.mat", {"X": VALUES, "y": [4.0, 5, 6]})
    for suffix in ("xlsx", "npy", "npz", "mat"):
        assert (table := read_table(tmp_path / f"a.{suffix}")).values.tolist() == VALUES
    assert table.carried["y"].tolist() == ["4", "5", "6"]
    savemat(tmp_path / "xy.mat", dict(zip("xy", np.transpose(VALUES), strict=True)))
    assert read_table(tmp_path / "xy.mat").values.tolist() == VALUES
    np.savez(tmp_path / "two.npz", A=VALUES, B=VALUES)
    with pytest.raises(so.InputError, match="`key`: A, B"):
        read_table(tmp_path / "two.npz")
    np.save(tmp_path / "code.npy", np.array([[print]]))
    with pytest.raises(so.InputError, match="unsafe"):
        read_table(tmp_path / "code.npy")


def test_compressed_files_are_judged_unpacked(read, tmp_path, monkeypatch):
    monkeypatch.setattr(so.limits, "input_bytes", 100_000)
    np.savez_compressed(tmp_path / "a.npz", X=np.zeros((1000, 100)))
    savemat(tmp_path / "a.mat", {"X": np.zeros((1000, 100))}, do_compression=True)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0,0\n" * 10**5))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("sheet.xml", " " * 10**6)
    for path in tmp_path.iterdir():
        with pytest.raises(so.TooLargeError, match="input_bytes"):
            read_table(path)


PIECES = st.sampled_from([*',;\t "\n\n\n#-.', "1", "2.5", "3,5", "x", "id", "NA", "1e3"])


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    content=st.binary(max_size=60) | st.lists(PIECES, max_size=40).map("".join),
    suffix=st.sampled_from(["csv"] * 6 + ["npy", "xlsx", "mat"]),
)
def test_any_input_gives_a_table_or_our_error(read, content, suffix):
    try:
        table = read(content, name=f"any.{suffix}")
    except so.InputError as error:
        assert (
            suffix != "csv" or "ply" in str(content) or error.__cause__ is None
        )  # a fault of ours is not "damage"
    else:
        assert table.values.size and np.isfinite(table.values).all()


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    style=st.sampled_from([",.", ";,", ";.", "\t,", " ."]),
    header=st.booleans(),
)
def test_what_pandas_writes_is_read_back(read, seed, style, header):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.standard_normal((rng.integers(1, 9), 3)) * 10.0 ** rng.integers(-8, 8),
        columns=list("abc"),
    )
    assert np.array_equal(
        read(frame.to_csv(sep=style[0], decimal=style[1], header=header, index=False)).values, frame
    )
