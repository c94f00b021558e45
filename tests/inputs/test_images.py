"""JPEG files as hpinfer prepares them, against Pillow and transformers."""

import io
import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import transformers as tf
from downloads import model_folder
from PIL import Image
from transformers.image_utils import load_image

PHOTOS = Path(files("skimage") / "data")
CAT = Image.open(PHOTOS / "chelsea.png").convert("RGB")
# microsoft/resnet-50's, which the last test loads as published.
PROCESSOR = tf.ConvNextImageProcessorPil(size={"shortest_edge": 224}, do_rescale=False, do_normalize=False)


def jpeg(image=CAT, **options):
    stream = io.BytesIO()
    image.save(stream, "JPEG", **options)
    return stream.getvalue()


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F] = "a maker, whose tag comes first"
    tags[0x112] = orientation
    return tags


def noise(width, height):
    return Image.fromarray(np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8))


def run(folder, *model):
    return subprocess.run([os.environ["PREPARE_IMAGES"], folder, *model], capture_output=True, timeout=300)


PLAIN = jpeg()
STRAY_BYTES = PLAIN.replace(b"\xff\xc0", b"\1\2\3\xff\xc0", 1)
CMYK = Image.merge("CMYK", [*CAT.split(), CAT.convert("L").rotate(180)])
GOOD = {
    "plain": PLAIN,
    "grey": jpeg(CAT.convert("L")),
    "cmyk": jpeg(CMYK),
    "ycck": jpeg(CMYK).replace(b"Adobe\0d\0\0\0\0\0", b"Adobe\0d\0\0\0\0\2", 1),
    "rgb": jpeg(keep_rgb=True),
    "progressive": jpeg(progressive=True),
    "444": jpeg(subsampling=0),
    "422": jpeg(subsampling=1, restart_marker_rows=1),
    "stray-bytes": STRAY_BYTES,
    "stray-bytes-at-end": PLAIN[:-2] + 20 * b"\1" + PLAIN[-2:],
    "trailer": PLAIN + b"a video follows \xff\xda",
    **{f"exif-{turn}": jpeg(exif=exif(turn, "<>"[turn % 2])) for turn in range(10)},
    "xmp": jpeg(xmp=b'<x tiff:Orientation="6"/>'),
    "exif-over-xmp": jpeg(exif=exif(3), xmp=b"<tiff:Orientation>6</tiff:Orientation>"),
    **{
        f"{width}x{height}": jpeg(noise(width, height), quality=95)
        for width, height in [(1, 1), (3, 40), (224, 224), (256, 256), (257, 259), (375, 500), (2001, 1333)]
    },
}


@pytest.mark.parametrize("kind", GOOD)
def test_every_byte_is_as_transformers_has_it(tmp_path, kind):
    assert kind != "ycck" or GOOD[kind] != GOOD["cmyk"]
    file = tmp_path / "image.JPEG"
    file.write_bytes(GOOD[kind])
    done = run(tmp_path)
    assert done.returncode == 0, done.stderr
    expected = PROCESSOR(load_image(str(file)))["pixel_values"][0].transpose(1, 2, 0)
    np.testing.assert_array_equal(np.frombuffer(done.stdout, np.uint8).reshape(224, 224, 3), expected)


def resized(width, height):
    at = PLAIN.index(b"\xff\xc0") + 5
    return PLAIN[:at] + height.to_bytes(2) + width.to_bytes(2) + PLAIN[at + 4 :]


BROKEN = {
    "empty": (b"", "the file is empty"),
    "page": (b"<html>Not found</html>", "not a JPEG file"),
    "png": ((PHOTOS / "chelsea.png").read_bytes(), "this is a PNG file"),
    "no-picture": (b"\xff\xd8\xff\xd9", "broken JPEG"),
    "cut-in-header": (PLAIN[:100], "broken JPEG"),
    "cut": (PLAIN[: len(PLAIN) // 2], "Premature end"),
    "cut-progressive": (GOOD["progressive"][:5000], "Premature end"),
    "cut-after-stray-bytes": (STRAY_BYTES[:5000], "Premature end"),
    "hole": (PLAIN[:5000] + PLAIN[-2:], "premature end of data segment"),
    "hole-after-stray-bytes": (STRAY_BYTES[:5000] + PLAIN[-2:], "premature end of data segment"),
    "huge": (resized(10001, 10000), "10001 x 10000 pixels, and the limit is 100 million"),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_is_named(tmp_path, kind):
    content, cause = BROKEN[kind]
    (tmp_path / "a.jpg").write_bytes(PLAIN)
    (tmp_path / "b.jpg").write_bytes(content)
    done = run(tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(b"b.jpg: ") and cause in done.stderr.decode()


@pytest.fixture
def trained_resnet():
    return str(model_folder("microsoft/resnet-50", ["preprocessor_config.json"]))


def test_photographs_get_the_classes_of_transformers_pipeline(tmp_path, trained_resnet):
    shutil.copy(PHOTOS / "rocket.jpg", tmp_path)
    (tmp_path / "cat.jpg").write_bytes(jpeg(CAT.rotate(90, expand=True), exif=exif(6)))
    for name, mode in [("coffee", "CMYK"), ("camera", "L"), ("motorcycle_left", "RGB")]:
        Image.open(PHOTOS / f"{name}.png").convert(mode).save(tmp_path / f"{name}.JPG", progressive=True)
    done = run(tmp_path, trained_resnet)
    assert done.returncode == 0, done.stderr

    pipeline = tf.pipeline("image-classification", trained_resnet, device="cpu")
    ours = [
        pipeline.model.config.id2label[best] for best in np.loadtxt(io.BytesIO(done.stdout)).argmax(axis=1)
    ]
    assert ours == [pipeline(str(file))[0]["label"] for file in sorted(tmp_path.iterdir())]
    assert len(set(ours)) == 5 and "cat" in ours[1] and ours[2] == "espresso"
