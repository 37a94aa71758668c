"""The field's own formats give the numbers that were written, and others are named."""

import bz2
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import sandwich_opt as so
from sandwich_opt.io import read_sets, read_table

POINTS = np.array([[0.5, -1.25, 3], [2, 0.125, 7], [1e3, 4, -2], [9, 9.5, 1]])
LINES = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
SETS = [np.arange(frames * 3.0).reshape(frames, 3) + frames for frames in (2, 4, 5)]


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def ply(form, count=4, more=""):
    properties = "".join(f"property double {name}\n" for name in "xyz")
    return (
        f"ply\nformat {form} 1.0\ncomment a\nelement vertex {count}\n{properties}{more}end_header\n"
    )


FACES = "element face 2\nproperty list uchar int vertex_indices\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", ply("ascii") + LINES),
        ("A.PLY", (ply("ascii") + LINES).replace("\n", "\r\n")),
        ("a.ply", (ply("ascii") + LINES).replace("\n", " \r")),
        ("a.ply", ply("ascii", more=FACES) + LINES + "3 0 1 2\n4 0 1 2 3\n"),
        ("a.ply", ply("ascii", more="property uchar red\n") + LINES.replace("\n", " 9\n")),
        ("a.ply", ply("binary_little_endian").encode() + POINTS.astype("<f8").tobytes()),
        ("a.ply", ply("binary_big_endian").encode() + POINTS.astype(">f8").tobytes()),
        (
            "a.ply",
            ply("binary_big_endian", more=FACES).encode()
            + POINTS.astype(">f8").tobytes()
            + b"\3"
            + bytes(12)
            + b"\4"
            + bytes(16),
        ),
        ("a.ds", "4\n" + LINES),
        ("a.csv", "Part 7\n4,,\n" + LINES.replace(" ", ",")),
        ("a.txt", "4\nx y z\n" + LINES),
        ("a.pts", " 4\n\n" + LINES.replace("\n", " -90 255 0 31\n")),
        ("really text.xls", LINES.replace(" ", "\t")),
    ],
    ids=range(13),
)
def test_point_files(file, name, content):
    if name.lower().endswith(".ply"):
        pytest.importorskip("plyfile")
    assert read_table(file(name, content)).values.tolist() == POINTS.tolist()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pts", "5\n" + LINES, "count of 5 points, but has 4"),
        ("a.pts", "3\n" + LINES, "count of 3 points, but has 4"),
        ("a.ply", ply("ascii", 5) + LINES, "header disagree"),
        ("a.ply", ply("ascii", 3) + LINES, "header disagree"),
        ("a.ply", ply("ascii", 5, FACES) + LINES + "3 0 1 2\n3 0 1 3\n", "header disagree"),
        ("a.ply", ply("binary_little_endian", 5).encode() + POINTS.tobytes(), "header disagree"),
        ("a.txt", "1 1:2 3:4\n1 2:oops\n", "LIBSVM"),
        ("a.obj", "v 0.5 1 2\nv 1 1.5 2\nv 1 1 2\nf 1 2 3\n", "mesh.*not read"),
        ("a.xls", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(99), "Excel.*not read"),
        ("a.LAS", b"LASF" + bytes(99), "point cloud.*not read"),
        ("a.json", '{"x": [1, 2],\n "y": [3, 4]}', "JSON.*not read"),
    ],
    ids=range(11),
)
def test_wrong_counts_and_other_formats_are_named(file, name, content, message):
    if name.endswith(".ply"):
        pytest.importorskip("plyfile")
    with pytest.raises(so.InputError, match=message):
        read_table(file(name, content))


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_stays_sparse(file, zero_based):
    X = np.array([[0, 0, 0], [1.5, 0, 2], [0, -3, 0]])
    dump_svmlight_file(
        X, [1, -1, 1], str(path := file("a", "")), zero_based=zero_based, comment="c"
    )
    table = read_table(file("a.bz2", bz2.compress(path.read_bytes())))
    assert sparse.issparse(table.values) and table.values.toarray().tolist() == X.tolist()
    assert table.carried["label"].tolist() == ["1", "-1", "1"]
    # A later file may lack the first and the last features.
    later = read_table(file("b", f"1 {2 - zero_based}:7\n"), table.names)
    assert later.values.toarray().tolist() == [[0, 7, 0]]


def test_a_scipy_sparse_file(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(POINTS))
    assert (
        read_table(tmp_path / "a.npz", rows="2-").values.toarray().tolist() == POINTS[1:].tolist()
    )


def test_parquet(tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(POINTS, pd.Index([7, 3, 9, 4], name="id"), list("xyz"))
    frame.assign(label=pd.Categorical(list("abab")), day=pd.Timestamp(0)).to_parquet(
        path := tmp_path / "a.parquet"
    )
    assert (table := read_table(path)).values.tolist() == POINTS.tolist()
    assert table.carried[["id", "label"]].iloc[1].tolist() == ["3", "b"]
    frame.mask(frame == 7).to_parquet(path)
    with pytest.raises(so.InputError, match=r"row 2, column 4 \(z\).*missing"):
        read_table(path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(so.InputError, match=r"sandwich-opt\[parquet\]"):
        read_table(path)


def save_7_3(path, variables):
    """MATLAB's layout: HDF5 behind a header, with every array transposed."""
    h5py = pytest.importorskip("h5py")

    def put(name, value):
        kind = "char" if isinstance(value, str) else "cell" if isinstance(value, list) else "double"
        if kind == "cell":
            refs = [put(f"#refs#/{name}{i}", each).ref for i, each in enumerate(value)]
            value = np.array(refs, h5py.ref_dtype)
        value = np.array(list(map(ord, value)), "u2") if kind == "char" else value
        node = file.create_dataset(name, data=np.atleast_2d(value).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_7(path, variables):
    cells = {n: np.fromiter(v, object) for n, v in variables.items() if isinstance(v, list)}
    savemat(path, variables | cells)


@pytest.mark.parametrize("save", [save_7, save_7_3])
def test_matlab_tables_and_cells(tmp_path, save):
    save(path := tmp_path / "a.mat", {"X": POINTS, "y": np.arange(4.0)})
    assert (table := read_table(path)).values.tolist() == POINTS.tolist()
    assert table.carried["y"].tolist() == list("0123")
    turned, alike = [each.T for each in SETS], [each[:2] for each in SETS]
    for cells, axes, expected in [
        (SETS, None, SETS),
        (turned, None, SETS),
        ([each.T for each in alike], "features,frames", alike),
    ]:
        save(path, {"clips": cells, "labels": ["cat", "dog", "ox"]})
        sets = read_sets(path, axes=axes)
        np.testing.assert_equal(sets.frames, expected)
        assert sets.labels.tolist() == ["cat", "dog", "ox"]
    save(path, {"clips": [SETS[0], SETS[1].T]})
    with pytest.raises(so.InputError, match="cell 2"):
        read_sets(path)


def test_axes_offsets_and_rows_of_sets(tmp_path):
    stack, path = np.arange(24.0).reshape(2, 3, 4), tmp_path / "a.npz"
    np.savez(path, X=stack.T, y=[7, 8])
    np.testing.assert_equal(read_sets(path, axes="Features, frames, sets").frames, list(stack))
    for axes in (None, "frames,sets"):
        with pytest.raises(so.InputError, match="`axes`"):
            read_sets(path, axes=axes)
    np.savez(path, frames=np.vstack(SETS), offsets=[0, 2, 6, 11], y=[4, 5, 6])
    sets = read_sets(path, rows="1,3")
    np.testing.assert_equal(sets.frames, SETS[::2])
    assert (sets.labels.tolist(), sets.ids) == (["4", "6"], ["1", "3"])


@pytest.mark.parametrize("shape", [(4,), (4, 1), (1, 4)])
@pytest.mark.parametrize("X", [POINTS, POINTS[:, None]])
def test_labels_are_never_lost(tmp_path, X, shape):
    np.savez(path := tmp_path / "a.npz", X=X, y=np.reshape([7, 8, 7, 9], shape))
    assert read_sets(path).labels.tolist() == ["7", "8", "7", "9"]


@pytest.mark.parametrize("comment", ["Müller".encode(), "Müller".encode("cp1252")])
def test_text_ply_keeps_its_digits_whatever_its_comments(file, comment):
    pytest.importorskip("plyfile")
    header = (
        ply("ascii", 2).replace("double", "float").encode().replace(b"t a\n", b"t %s\n" % comment)
    )
    table = read_table(file("a.ply", header + b"1500.0000123 0 1\n2 3 0.1\n"))
    assert table.values.tolist() == [[1500.0000123, 0, 1], [2, 3, 0.1]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_ply_as_windows_saves_it(file, encoding):
    pytest.importorskip("plyfile")
    text = ply("ascii", 2) + "1.5 0 1\n2 3 0.1\n"
    assert read_table(file("a.ply", text.encode(encoding))).values[1].tolist() == [2, 3, 0.1]


def test_ply_with_an_accent_in_a_name(file):
    pytest.importorskip("plyfile")
    header = ply("ascii", 2).replace("double z\n", "double z\nproperty double Stärke\n")
    table = read_table(file("a.ply", (header + "1.5 0 1 7\n2 3 0.1 9\n").encode()))
    assert table.values[1].tolist() == [2, 3, 0.1]


def test_ply_names_its_extra(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "plyfile", None)
    with pytest.raises(so.InputError, match=r"sandwich-opt\[ply\]"):
        read_table(file("a.ply", ply("ascii") + LINES))


ARFF = """% Müller's plates
@RELATION 'two plates'

@attribute grade {1,2}
@ATTRIBUTE 'a b'\tREAL
@attribute b numeric
  @attribute c integer
@attribute maker string
@attribute day date "yyyy"
@data
% first
""" + "".join(f"{1 + i % 2}, {x},{y},{z:.0f},'Ö, {i}',2020\n" for i, (x, y, z) in enumerate(POINTS))


def test_arff_carries_what_is_not_numeric(file):
    table = read_table(file("a.arff", ARFF))
    assert table.values.tolist() == POINTS.tolist() and table.names == ["a b", "b", "c"]
    assert table.carried.iloc[1].tolist() == ["2", "Ö, 1", "2020"]
    assert read_table(file("a.txt", ARFF), "grade").values.ravel().tolist() == [1, 2, 1, 2]
    assert read_table(file("b.arff", ARFF.replace("grade {", "grade{"))).names == table.names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.125", "?", r"row 2, column 3 \(b\).*missing"),
        ("@attribute b numeric", "", "form of ARFF.*line 12"),
        ("\n2, 2.0", "\n3, 2.0", "value 3 not found"),
    ],
)
def test_faults_of_arff_are_named(file, old, new, message):
    with pytest.raises(so.InputError, match=message):
        read_table(file("a.arff", ARFF.replace(old, new)))


@pytest.mark.parametrize("labels", [["1,2", "3"], ["3", "1,2"], ["", "1,2,10"]], ids=str)
def test_libsvm_with_several_labels(file, labels):
    table = read_table(file("a", "{} 1:1 2:3\n{} 2:5\n".format(*labels)))
    assert table.values.toarray().tolist() == [[1, 3], [0, 5]]
    assert table.carried["label"].tolist() == labels


def test_arff_as_weka_reads_it(file):
    header = '@relation a b\n@attribute "it\'s x" integer\n@attribute\tname string\n@data\n'
    rows = "1.5,'c d',{2}\n2,\"c d\" % the same\n7,'a\\tb'\n{1 '5%'}\n4\tplain\n"
    table = read_table(file("a.arff", header + rows))
    assert table.names == ["it's x"] and table.values.ravel().tolist() == [1.5, 2, 7, 0, 4]
    assert table.carried["name"].tolist() == ["c d", "c d", "a\tb", "5%", "plain"]
    assert "weights" in table.notes[0]


def test_parquet_with_a_list_in_each_row(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"p": POINTS.tolist(), "tags": [["a", "b"], [], ["c"], None]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    assert (table := read_table(path)).values.tolist() == POINTS.tolist()
    assert table.names == ["p_1", "p_2", "p_3"] and list(table.carried) == ["tags"]
    frame.assign(p=[[1.0], [2.0], [3.0, 4.0], [5.0]]).to_parquet(path)
    with pytest.raises(so.InputError, match="row 3, column p: the list has 2"):
        read_table(path)


@pytest.mark.parametrize(
    "name", ["anomaly", "Outlier", "target", "is_anomaly", "isFraud", "kaputt", "y"]
)
def test_an_answer_column_is_carried_or_pointed_out(file, name):
    rows = "".join(f"{x},{y},{int(z == 7)}\n" for x, y, z in POINTS)
    table = read_table(file("a.csv", f"heat,flow,{name}\n{rows}"))
    if name in ("kaputt", "y"):
        assert "holds only 0 and 1" in table.notes[0]
    else:
        assert table.names == ["heat", "flow"] and list(table.carried) == [name]
