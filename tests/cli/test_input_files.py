"""Inputs as people save them. An Identity model on the host reference shows what was read."""

import io
import json

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from text_models import save_model

RANDOM = np.random.default_rng(0)
ARRAY = RANDOM.normal(size=(2, 3, 4)).astype(np.float32)
PIXELS = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)


@pytest.fixture
def feed(onnx_run, tmp_path):
    """Gives what a model with the declared inputs receives, and the standard error."""

    def run(declared, *arguments, status=0):
        inputs = declared if isinstance(declared, dict) else {"x": declared}
        graph = "({}) => ({}) {{ {} }}".format(
            ", ".join(f"{kind} {name}" for name, kind in inputs.items()),
            ", ".join(f"{kind} {name}_out" for name, kind in inputs.items()),
            " ".join(f"{name}_out = Identity({name})" for name in inputs),
        )
        model = save_model(tmp_path / "modèle à moi.onnx", graph)
        out = tmp_path / "résultats 1"
        result = onnx_run(model, "--device", "reference", "-o", out, *arguments, status=status)
        if status != 0:
            return None, result.stderr
        arrays = [np.load(out / f"output_{i}.npy") for i in range(len(inputs))]
        return (arrays if isinstance(declared, dict) else arrays[0]), result.stderr

    return run


@pytest.fixture
def saved(tmp_path):
    def save(value, name="données 1.npy", **options):
        path = tmp_path / name
        if isinstance(value, bytes):
            path.write_bytes(value)
        elif isinstance(value, Image.Image):
            value.save(path, **options)
        else:
            with path.open("wb") as file:
                np.lib.format.write_array(file, value, **options)
        return path

    return save


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


def as_nchw(image):
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
def test_npy_layouts(feed, saved, version, order, dtype):
    path = saved(np.asarray(ARRAY, dtype, order=order), version=version)
    got, notes = feed("float[2,3,4]", "--input", path)
    assert_same(got, ARRAY)
    assert ("converted float64 to float32" in notes) == (dtype == ">f8")


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("float16[2]", np.float16([1.5, np.inf])),
        ("bool[2]", np.array([True, False])),
        ("uint64[1]", np.uint64([2**64 - 1])),
        ("int64", np.array(-(2**62) - 1)),
        ("float[N,3]", np.zeros((0, 3), np.float32)),
        ("string[2]", np.array(["naïve 🙂", ""])),
    ],
)
def test_npy_round_trip(feed, saved, declared, value):
    assert_same(feed(declared, "--input", saved(value))[0], value)


def test_converts_integers_and_adds_the_batch_axis(feed, saved):
    got, notes = feed("int64[N,3]", "--input", saved(np.int32([1, -2, 3])))
    assert_same(got, np.int64([[1, -2, 3]]))
    assert "batch axis" in notes and "int32 to int64" in notes


@pytest.mark.parametrize(
    ("declared", "value", "cause"),
    [
        ("int32[1]", np.int64([2**40]), "cannot hold"),
        ("int64[1]", np.uint64([2**63]), "cannot hold"),
        ("int64[1]", np.float32([0.5]), "cannot hold"),
        ("float[1]", np.float64([1e300]), "cannot hold"),
        ("float[2,4,3]", ARRAY, "2x3x4, but the model expects 2x4x3"),
        ("float[1]", np.array([{}]), "pickled"),
        ("float[1]", np.zeros(1, [("a", "f4")]), "structured"),
        ("float[1]", np.complex64([1]), "'c8'"),
    ],
)
def test_refuses_arrays_that_do_not_fit(feed, saved, declared, value, cause):
    _, message = feed(declared, "--input", saved(value), status=2)
    assert cause in message and "données 1.npy" in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_name_and_by_position(feed, tmp_path, save):
    declared = {"a": "float[2,3,4]", "b": "float[2,3,4]"}
    save(tmp_path / "named.npz", b=-ARRAY, a=ARRAY)
    save(tmp_path / "ordered.npz", ARRAY, -ARRAY)
    for name in ("named.npz", "ordered.npz"):
        assert_same(feed(declared, "--input", tmp_path / name)[0], np.stack([ARRAY, -ARRAY]))
    save(tmp_path / "typo.npz", a=ARRAY, bb=ARRAY)
    assert "no array named 'b'" in feed(declared, "--input", tmp_path / "typo.npz", status=2)[1]


def test_pb_and_raw_bytes(feed, saved):
    proto = onnx.numpy_helper.from_array(ARRAY).SerializeToString()
    assert_same(feed("float[2,3,4]", "--input", saved(proto, "a=b.pb"))[0], ARRAY)
    raw = saved(ARRAY.tobytes(), "x.bin")
    assert_same(feed("float[N,3,4]", "--input", raw)[0], ARRAY)
    assert "--shape x=" in feed("float[N,M,4]", "--input", raw, status=2)[1]
    assert "not 96" in feed("float[5]", "--input", raw, status=2)[1]


def test_literals_and_the_order_of_inputs(feed, saved):
    declared = {"rate": "int64", "x": "float[2,3,4]", "ids": "int64[1,N]", "flag": "bool[1]"}
    words = [saved(ARRAY), "rate=16000", "ids=7,8,9007199254740993", "flag=true"]
    got, _ = feed(declared, *(part for word in words for part in ("--input", word)))
    assert got[0] == 16000 and got[2].tolist() == [[7, 8, 9007199254740993]] and got[3].all()
    assert_same(got[1], ARRAY)
    assert "no input 'rat'" in feed(declared, "--input", "rat=1", status=2)[1]


@pytest.mark.parametrize("shape", ["x=2x5", "x=2,5", "x=(2, 5)", "x=[2,5]", "2X5"])
def test_shape_spellings(feed, shape):
    assert feed("float[N,M]", "--shape", shape)[0].shape == (2, 5)


@pytest.mark.parametrize("flags", [["--shape", "x=2x"], ["--shape", "x=-1x2"], ["--dim", "Q=2"]])
def test_bad_sizes(feed, flags):
    assert flags[1].removeprefix("x=") in feed("float[N,M]", *flags, status=2)[1]


def test_generated_inputs(feed, saved):
    declared = {"x": "float[batch,3,4]", "attention_mask": "int64[batch,length]"}
    (x, mask), notes = feed(declared, "--dim", "batch=2")
    assert_same(mask, np.ones((2, 1), np.int64))
    assert "generated" in notes and "--dim length=N" in notes
    assert_same(feed(declared, "--dim", "batch=2")[0][0], x)
    assert (feed(declared, "--dim", "batch=2", "--seed", 1)[0][0] != x).all()
    assert feed(declared, "--input", saved(ARRAY))[0][1].shape == (2, 1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_png_modes(feed, saved, mode):
    image = Image.fromarray(PIXELS).convert(mode)
    got, _ = feed("float[1,3,6,8]", "--input", saved(image, "a.png"))
    np.testing.assert_allclose(got, as_nchw(image.convert("RGB")), atol=1e-7)


def test_16_bit_png_keeps_its_precision(feed, saved):
    levels = RANDOM.integers(0, 65536, (6, 8), np.uint16)
    got, _ = feed("float[1,1,H,W]", "--input", saved(Image.fromarray(levels), "a.png"))
    np.testing.assert_allclose(got[0, 0], levels / 65535, atol=1e-7)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg_modes(feed, saved, mode):
    path = saved(Image.fromarray(PIXELS).convert(mode), "a.JPG", progressive=mode == "L")
    got, _ = feed("float[1,3,6,8]", "--input", path)
    np.testing.assert_allclose(got, as_nchw(Image.open(path).convert("RGB")), atol=1.01 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("byte_order", "<>")
def test_exif_orientation(feed, saved, orientation, name, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x010F] = "a maker, whose entry comes first"
    exif[0x0112] = orientation
    path = saved(Image.fromarray(PIXELS), name, exif=exif)
    got, _ = feed("float[1,3,H,W]", "--input", path)
    upright = ImageOps.exif_transpose(Image.open(path))
    np.testing.assert_allclose(got, as_nchw(upright), atol=1.01 / 255)


@pytest.mark.parametrize(
    "block", [b"MM", b"MM\0*\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff\x01\x12\0\x03"]
)
def test_damaged_exif_leaves_the_image_as_it_is(feed, saved, block):
    path = saved(Image.fromarray(PIXELS), "a.png", exif=b"Exif\0\0" + block)
    got, _ = feed("float[1,3,H,W]", "--input", path)
    np.testing.assert_allclose(got, as_nchw(Image.fromarray(PIXELS)), atol=1e-6)


@pytest.mark.parametrize("size", [(5, 2), (19, 13)])
def test_resizes_as_pillow_does(feed, saved, size):
    image = Image.fromarray(PIXELS[..., 0])
    got, notes = feed(f"float[1,1,{size[1]},{size[0]}]", "--input", saved(image, "a.png"))
    wanted = np.asarray(image.convert("F").resize(size, Image.Resampling.BILINEAR)) / 255
    np.testing.assert_allclose(got[0, 0], wanted, atol=1e-6)
    assert "resized" in notes


def test_image_layouts_and_normalisation(feed, saved):
    image = ["--input", saved(Image.fromarray(PIXELS), "a.png")]
    assert_same(feed("uint8[N,6,8,3]", *image)[0], PIXELS[None])
    assert_same(feed("uint8[6,6,3]", *image, "--crop", "--bgr")[0], PIXELS[:, 1:7, ::-1])
    got, _ = feed("float[1,6,8,3]", *image, "--mean", "0.4,0.5,0.6", "--std", "0.25")
    np.testing.assert_allclose(got[0], (PIXELS / 255 - [0.4, 0.5, 0.6]) / 0.25, atol=1e-6)
    got, _ = feed("float[1,6,8,3]", *image, "--mean", "127", "--std", "128")
    np.testing.assert_allclose(got[0], (PIXELS - 127.0) / 128, atol=1e-6)
    got, _ = feed("float[1,48]", *image)
    np.testing.assert_allclose(got[0], (PIXELS @ [0.299, 0.587, 0.114]).ravel() / 255, atol=1e-6)
    assert "--layout" in feed("float[A,B,C,D]", *image, status=2)[1]
    assert feed("float[A,B,C,D]", *image, "--layout", "nhwc")[0].shape == (1, 6, 8, 3)
    assert "PNG or JPEG" in feed("float[1,3,6,8]", "-i", saved(b"GIF89a", "a.gif"), status=2)[1]


@pytest.mark.parametrize("suffix", ["npy", "npz", "png", "jpeg"])
def test_damaged_files(onnx_run, saved, tmp_path, suffix):
    buffer = io.BytesIO()
    if suffix in ("png", "jpeg"):
        Image.fromarray(PIXELS).save(buffer, suffix)
    else:
        (np.save if suffix == "npy" else np.savez_compressed)(buffer, PIXELS)
    whole = buffer.getvalue()
    model = save_model(tmp_path / "m.onnx", "(uint8[6,8,3] x) => (uint8[6,8,3] y) {y=Identity(x)}")
    command = [model, "--device", "reference", "--input"]
    for length in (0, 3, 11, len(whole) // 2, len(whole) - 20):
        result = onnx_run(*command, saved(whole[:length], f"cut.{suffix}"), status=2)
        assert f"cut.{suffix}" in result.stderr
    for position in range(0, len(whole), len(whole) // 15):
        changed = whole[:position] + b"\xff" + whole[position + 1 :]
        result = onnx_run(*command, saved(changed, f"bad.{suffix}"), status=None)
        assert result.returncode in (0, 2)


@pytest.fixture
def classify(onnx_run, saved, tmp_path):
    model = save_model(tmp_path / "m.onnx", "(float[1,3] x) => (float[1,3] y) { y = Identity(x) }")

    def run(labels, status=0):
        flags = ["--input", "3,1,2", "--labels", saved(labels, "l.txt"), "--json"]
        return json.loads(onnx_run(model, "--device", "reference", *flags, status=status).stdout)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_labels(classify, encoding, ending):
    text = ending.join(["café 🙂", "dog", "tabby, cat ", "", ""])
    top = classify(text.encode(encoding))["outputs"][0]["top"]
    assert [entry["label"] for entry in top] == ["café 🙂", "tabby, cat", "dog"]


def test_labels_that_could_mislead(classify):
    assert "4 lines" in classify(b"name\na\nb\nc\n", status=2)["error"]
    assert "UTF-8" in classify("café\nb\nc\n".encode("cp1252"), status=2)["error"]
