"""Sets of frames from long tables, arrays, image folders and videos."""

import numpy as np
import pytest
from PIL import Image

import sandwich_opt as so
from sandwich_opt.io import read_sets


def test_a_long_table(tmp_path):
    (path := tmp_path / "long.csv").write_text("take,who,a,b\n9,ann,1,2\n2,bo,3,4\n9,ann,5,7\n")
    for group, label in [("TAKE", "who"), (1, 2)]:
        sets = read_sets(path, group=group, label=label)
        assert [frames.tolist() for frames in sets.frames] == [[[1, 2], [5, 7]], [[3, 4]]]
        assert (sets.ids, sets.labels.tolist(), sets.names) == (
            ["9", "2"],
            ["ann", "bo"],
            ["a", "b"],
        )
    for label, message in [
        ("bo", "'9' has two labels"),
        ("Ann", "letter case"),
        ("", "row 2.*missing"),
    ]:
        path.write_text(f"set,label,a,b\n9,ann,1,2\n9,{label},3,4\n")
        with pytest.raises(so.InputError, match=message):
            read_sets(path)


def test_a_stack_of_sets(tmp_path):
    np.savez(tmp_path / "sets.npz", X=np.ones((2, 3, 4)), y=[7, 8])
    sets = read_sets(tmp_path / "sets.npz")
    assert sets.frames[1].shape == (3, 4) and sets.labels.tolist() == ["7", "8"]


def test_image_folders_come_in_natural_order(tmp_path):
    for place in ("cat/take10", "cat/take2", "dog/take1"):
        (tmp_path / place).mkdir(parents=True)
        for shade in (1, 2, 10):
            Image.new("L", (4, 3), shade).save(tmp_path / place / f"frame{shade}.PNG")
    (tmp_path / "notes.txt").write_text("hello")
    sets = read_sets(tmp_path)
    assert sets.ids == ["cat/take2", "cat/take10", "dog/take1"] and sets.labels.tolist() == [
        "cat",
        "cat",
        "dog",
    ]
    assert sets.frames[0][:, 0, 0].tolist() == [1, 2, 10] and "notes.txt" in sets.notes[0]
    Image.new("RGB", (8, 6)).save(tmp_path / "dog/take1/frame11.jpg")
    with pytest.raises(so.InputError, match="frame11.jpg.*8×6.*`size`"):
        read_sets(tmp_path)
    assert read_sets(tmp_path, size=(4, 3)).frames[2].shape == (4, 3, 4)
    (tmp_path / "cat/take2/frame3.png").write_text("broken")
    with pytest.raises(so.InputError, match="frame3.png.*damaged"):
        read_sets(tmp_path)


def test_videos(tmp_path):
    av = pytest.importorskip("av")
    (tmp_path / "calm").mkdir()
    with av.open(str(tmp_path / "calm" / "clip.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", 10, width=32, height=16)
        for shade in (50, 100, 200):
            video.mux(
                stream.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 16), (shade,) * 3)))
            )
        video.mux(stream.encode())
    sets = read_sets(tmp_path, size=(8, 4))
    assert sets.frames[0].mean(axis=(1, 2)) == pytest.approx([50, 100, 200], abs=4)
    assert sets.labels.tolist() == ["calm"]


PICTURE = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    picture, dark = Image.fromarray(PICTURE), Image.new("L", (6, 4))
    picture.save(tmp_path / "turned.tif", tiffinfo={274: 6})
    assert np.array_equal(read_sets(tmp_path / "turned.tif").frames[0], [np.rot90(PICTURE, -1)])
    picture.save(tmp_path / "photo.jpg", "MPO", save_all=True, append_images=[dark], quality=99)
    assert read_sets(tmp_path / "photo.jpg").frames[0] == pytest.approx(PICTURE[None], abs=3)


def test_each_stack_of_images_is_a_set(tmp_path):
    for shade, name in enumerate(["cat/clip1.tif", "cat/clip2.tif", "dog/clip1.gif"]):
        first, *rest = (Image.new("L", (4, 3), 10 * shade + i) for i in range(2 + shade))
        (tmp_path / name).parent.mkdir(exist_ok=True)
        first.save(tmp_path / name, save_all=True, append_images=rest)
    sets = read_sets(tmp_path)
    assert [each[:, 0, 0].tolist() for each in sets.frames] == [
        [0, 1],
        [10, 11, 12],
        [20, 21, 22, 23],
    ]
    assert sets.labels.tolist() == ["cat", "cat", "dog"]


def test_a_video_keeps_its_depth_and_its_rotation(tmp_path):
    av = pytest.importorskip("av")
    deep = PICTURE.astype(np.uint16) * 7 + 1001
    with av.open(str(path := tmp_path / "clip.mov"), "w") as video:
        stream = video.add_stream("png", 10, width=6, height=4, pix_fmt="gray16be")
        video.mux(stream.encode(av.VideoFrame.from_ndarray(deep, "gray16le")))
        video.mux(stream.encode())
    assert np.array_equal(read_sets(path).frames[0], [deep])
    # The track's matrix, as a phone held upright writes it: a quarter turn clockwise.
    level, turned = (
        np.array(m, ">i4").tobytes() for m in ([65536, 0, 0, 0, 65536], [0, 65536, 0, -65536, 0])
    )
    head, _, tail = path.read_bytes().rpartition(level)
    path.write_bytes(head + turned + tail)
    assert np.array_equal(read_sets(path).frames[0], [np.rot90(deep, -1)])
