"""The command line, as a user meets it."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from samples import cloud, ctrl_c_inside, lit_sets
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sandwich_opt as so
from sandwich_opt._cli.main import main

POINTS = pd.DataFrame(cloud(40, 3), columns=list("xyz"))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    POINTS.to_csv("points.csv", index=False)

    def runner(line, code=0):
        assert main(line.split()) == code, capsys.readouterr()
        out, err = capsys.readouterr()
        return err if code == 2 else json.loads(out) if "--json" in line else out

    return runner


def test_fit_a_slab_with_no_flags(run):
    facts = run("fit slab points.csv --json")
    assert facts["thickness"] == pytest.approx(so.Slab().fit(POINTS).thickness_)
    assert facts["status"] == "OPTIMAL" and facts["lower_bound"] <= facts["thickness"]
    assert "thickness" in run("fit slab points.csv --plot slab.svg") and Path("slab.svg").exists()


def test_apply_matches_columns_by_name_and_keeps_text_as_text(run):
    run("fit sandwich points.csv -k 1 --set n_init=2 --save m")
    POINTS[list("zxy")].rename(columns=str.upper).assign(name="=1+1", heat=2.5).to_csv(
        "new.csv", index=False
    )
    assert run("apply m new.csv -o out.csv --json --plot out.png")["outside"] == 0
    out = pd.read_csv("out.csv")
    assert out["distance"].to_numpy() == pytest.approx(so.load("m").distance(POINTS))
    assert out["name"][0] == "'=1+1" and list(out) == [
        "name",
        "heat",
        "distance",
        "inside",
        "component_1",
    ]
    POINTS[list("xy")].to_csv("new.csv", index=False)
    assert "no column 'z'" in run("apply m new.csv", 2)


def test_metric_models_from_a_long_table(run):
    sets, y = lit_sets()
    frame = (
        pd.DataFrame(sets.reshape(120, 16))
        .add_prefix("f")
        .assign(take=np.arange(120) // 3, kind=np.repeat(y, 3))
    )
    frame.to_csv("long.csv", index=False)
    frame.iloc[:, ::-1].to_csv("turned.csv", index=False)
    assert "--label" in run("fit rlmnn long.csv --group take", 2)
    run(
        "fit rlmnn long.csv --group take --label kind -k 8 --set strength=0.01 --save m "
        "--plot p.png"
    )
    assert run("apply m turned.csv --group take --label kind --json")["accuracy"] > 0.95
    run("fit lmnn long.csv --carry take --label kind -k 2 --save v")
    assert run("apply v turned.csv").startswith("kind,take,component_1,component_2\n")


def test_rlmnn_from_image_folders(run):
    for index, (frames, label) in enumerate(zip(*lit_sets(4), strict=True)):
        (folder := Path("sets", f"class{label}", str(index))).mkdir(parents=True)
        for number, frame in enumerate(frames):
            Image.fromarray(np.uint8(np.clip(128 + 9 * frame, 0, 255)).reshape(4, 4)).save(
                folder / f"{number}.png"
            )
    run("fit rlmnn sets --size 3x3 --set strength=0.1 --save m")
    assert run("apply m sets/class2/2 --json")["rows"][0]["predicted"] == "class2"


def test_zones_pass_and_fail(run):
    Path("scan.csv").write_bytes(
        b"5 Jan 2026\nPOINT,X,Y,Z,I\r\n1,0,0,0,1\r\n2,9,0,0,1\r\n3,0,9,0,1\r\n4,3,3,0.2,1\r\n"
    )
    facts = run("zone flatness scan.csv --tolerance 0.2 --json -o out.csv --plot zone.png")
    assert (facts["width"], facts["verdict"]) == (pytest.approx(0.2), "pass")
    assert pd.read_csv("out.csv")["POINT"].tolist() == facts["contact_points"]
    assert "fail" in run("zone flatness scan.csv --tolerance 0.19", 1)
    assert "--columns" in run("zone flatness scan.csv --columns x,y", 2)


def test_a_row_counter_among_the_columns_is_pointed_out(run):
    POINTS.set_axis(range(1, 41)).to_csv("scan.csv", header=False)
    assert "column 1 counts the rows" in run("zone flatness scan.csv --columns 1-3")


def test_many_zones_and_their_record(run):
    for name, size in (("good", 0.01), ("wide", 0.2)):
        rows = "".join(f"{60 * i},{10 + size * (i % 2)}\n" for i in range(6))
        Path(f"{name}.csv").write_text(f"angle,radius (mm)\n{rows}")
    Path("<bad>.csv").write_text("x,y\n0,0\n1,1\n2,2\n")
    line = "zone roundness good.csv wide.csv --tolerance 0.1"
    assert [each["verdict"] for each in run(f"{line} --json", 1)["files"]] == ["pass", "fail"]
    run(line.replace("wide", "<bad>.csv wide") + " --html r.html -o r.csv", 2)
    page, table = Path("r.html").read_text("utf-8"), pd.read_csv("r.csv")
    assert page.count("data:image/png") == 2 and "&lt;bad&gt;" in page and "one line" in page
    assert "<td>mm</td>" in page and {"file", "x", "y", "deviation"} <= set(table)
    assert table.groupby("file")["deviation"].max().tolist() == pytest.approx([0.005, 0.1])


PLATE = "0,0,0\n9,0,0\n0,9,0\n3,3,0.02\n"


@pytest.mark.parametrize(
    "header",
    ["x (in),y (in),z (in)", "x,y,z\ninch,inch,inch", "Units: Inches\nx,y,z"]
    + ["# all values in inches\nx,y,z", "Plate 4 (inch)\nx,y,z"],
)
def test_one_tolerance_for_files_in_two_units(run, header):
    Path("mm.csv").write_text(f"x_mm,y_mm,z_mm\n{PLATE}")
    Path("in.csv").write_text(f"{header}\n{PLATE}")
    assert "needs its unit" in run("zone flatness mm.csv in.csv --tolerance 0.03", 2)
    files = run("zone flatness mm.csv in.csv --tolerance 30um --json", 1)["files"]
    assert [each["verdict"] for each in files] == ["pass", "fail"]
    assert [each["tolerance"] for each in files] == pytest.approx([0.03, 0.03 / 25.4])
    assert "header says in" in run("zone flatness in.csv --tolerance 0.03 --units mm", 2)
    assert "--units" in run("zone flatness points.csv --tolerance 0.03mm", 2)


def test_the_record_states_its_unit_rule_and_checksums(run):
    Path("base.csv").write_text("x,y,z\n0,0,0\n9,0,0\n0,9,0\n")
    Path("top.csv").write_text("x,y,z\n0,0,5\n9,0,5\n0,9,5.0300004\n")
    line = "zone parallelism top.csv --datum base.csv --units mm --html r.html --tolerance"
    run(f"{line} 0.05mm --datum-rule constrained-least-squares")
    page = Path("r.html").read_text("utf-8")
    assert "<td>0.03000 mm</td>" in page and "<td>0.05000 mm</td>" in page and "Y14.5.1" in page
    for name in ("base.csv", "top.csv"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page
    run(f"{line} 0.03", 1)  # rounding must not hide why it fails
    assert "<td>0.0300004 mm</td>" in Path("r.html").read_text("utf-8")


def test_the_nominal_feature_as_flags(run):
    ring = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    np.savetxt("shaft.txt", np.c_[np.vstack([10 * ring, 10.05 * ring]), np.repeat([0, 30], 4)])
    line = "zone cylindricity shaft.txt --json"
    assert "do not determine" in run(line, 3)["notes"][-1]
    for flag in ("--axis z", "--axis 0,0,1", "--diameter 20"):
        assert run(f"{line} --tolerance 0.03 {flag}", 1)["width"] == pytest.approx(0.05)
    assert "takes no --diameter" in run("zone flatness shaft.txt --diameter 20", 2)


def test_an_unproved_zone_is_undecided(run):
    facts = run("zone flatness points.csv --tolerance 1.5 --time-limit 1e-6 --json", 3)
    assert facts["lower_bound"] < 1.5 < facts["width"] and facts["verdict"] == "undecided"


def test_novelty_from_the_command_line(run):
    facts = run("fit sandwich points.csv -k auto --kernel rbf --contamination 0.1 --save m --json")
    assert facts["threshold"] > facts["thickness"] / 2 and facts["components"] > 0
    assert (so.load("m").predict(POINTS + 30) == -1).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit slab nowhere.csv", "nowhere.csv: No such file"),
        ("fit slab points.csv -k 2", "no setting n_components"),
        ("fit sandwich points.csv -k 3", "n_components"),
        ("fit slab points.csv --solver best", "solver must"),
        ("fit slab points.csv --save points.csv", "overwrite"),
        ("fit slab points.csv --save no/m", "folder that exists"),
        ("fit slab points.csv --columns x,w", "no column 'w'"),
        ("apply points.csv new.csv", "not a saved model"),
    ],
)
def test_a_mistake_gets_one_line(run, line, message):
    assert message in (text := run(line, 2)) and text.count("\n") == 1


def test_limits_and_ctrl_c_keep_the_best_model(run):
    assert run("fit slab points.csv --set max_iter=1 --json", 3)["status"] == "MAX_ITER"
    np.savetxt("ball.txt", ball := np.random.default_rng(0).normal(size=(200, 16)))
    with ctrl_c_inside("thinnest_slab"):
        facts = run("fit slab ball.txt --set method=exact --save m --json", 130)
    assert facts["status"] == "INTERRUPTED" and (so.load("m").predict(ball) == 1).all()


def test_compare_and_solvers(run):
    facts = run("compare slab points.csv --solvers osqp --html r.html -o r.csv --plot r.png --json")
    assert [row["status"] for row in facts["rows"]] == ["OPTIMAL"] and Path("r.html").exists()
    Path("mine.py").write_text(
        "import cvxpy as cp, sandwich_opt as so\n"
        "x = cp.Variable(value=3.0)\n"
        "root = so.Problem(cp.Minimize(cp.square(cp.square(x) - 2)))"
    )
    facts = run("compare problem mine.py --tols 1e-6,1e-8 --latex t.tex --export steps --json")
    assert len(facts["rows"]) == 6 and max(row["objective"] for row in facts["rows"]) < 1e-8
    assert Path("t.tex").exists() and Path("steps/index.csv").exists()
    takes = run("solvers --json")
    assert "MetricSDP" in takes["SCS"] and "MetricSDP" not in takes["OSQP"]


def test_a_representation_is_fitted_saved_and_applied(run):
    sets, y = lit_sets(6, frames=8)
    np.savez("sets.npz", X=sets.T, y=y)
    reading = "sets.npz --axes features,frames,sets"
    fit = f"fit rlmnn {reading} --rows 1-20 -k 6 --subspace-dim 2 --set strength=inf --save m"
    run(f"{fit} --representation time-lagged --set time_lagged__lags=3")
    model = make_pipeline(so.TimeLagged(3), so.RLMNN(6, 2, strength=np.inf)).fit(sets[:20], y[:20])
    rows = run(f"apply m {reading} --rows 21- --json")["rows"]
    expected = model[-1].kneighbors(model[0].transform(sets[20:]), 1)[0][:, 0]
    assert [row["nearest_distance"] for row in rows] == pytest.approx(expected)
    assert "--axes" in run("apply m sets.npz", 2)


def test_a_pipeline_from_python_is_applied_by_name(run):
    so.save(model := make_pipeline(StandardScaler(), so.Slab()).fit(POINTS), "m")
    POINTS[list("zyx")].to_csv("new.csv", index=False)
    distances = [row["distance"] for row in run("apply m new.csv --json")["rows"]]
    assert distances == pytest.approx(model[-1].distance(model[0].transform(POINTS)))


@pytest.mark.parametrize("model", ["sandwich -k 1", "sandwich -k 1 --kernel rbf"])
def test_libsvm_files_of_different_widths(run, model):
    Path("train").write_text("1 1:2 3:1\n1 2:1\n1 1:-1 2:3\n1 3:4\n")
    Path("new").write_text("1 2:1\n")
    run(f"fit {model.replace(' ', ' train ', 1)} --save m -o train.csv")
    expected = pd.read_csv("train.csv")["distance"][1]
    assert run("apply m new --json")["rows"][0]["distance"] == pytest.approx(expected)


def test_the_demo(run):
    facts = run("demo --json")
    thickness = [row["thickness"] for row in facts["rows"][:3]]
    accuracy = [row["accuracy"] for row in facts["rows"][3:]]
    objectives = [row["objective"] for row in facts["formula"]]
    assert (
        objectives == pytest.approx(objectives[:1] * 6) and facts["formula"][5]["method"] == "ccp"
    )
    assert facts["cut_short"]["status"] not in ("CONVERGED", "OPTIMAL")
    assert max(thickness) < min(1.01 * min(thickness), 0.7 * facts["pca_thickness"])
    assert min(accuracy) > facts["unlearned_accuracy"] + 0.4 and Path(facts["plot"]).exists()


def test_standard_input_and_light_help():
    command = [sys.executable, "-X", "importtime", "-m", "sandwich_opt"]
    done = subprocess.run([*command, "fit", "--help"], capture_output=True, text=True, check=True)
    assert "example" in done.stdout and "numpy" not in done.stderr
    done = subprocess.run(
        [*command, "zone", "straightness", "-", "--json"],
        input=b"0 0\n5 2\n10 0\n",
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout)["width"] == pytest.approx(2)
