"""The judgement of an exported wheel."""

import pytest

from harness.commands.export.wheel import fault_of, lacking
from harness.engines.build.portable import version_of
from harness.packages.files import File
from harness.packages.lock.cell_files import CellFiles, Compilation


def file(name, version, source="pypi"):
    return File(source, name, version, name, "ab" * 32, 1)


TURBO, IJG = file("libjpeg-turbo", "3.2.0"), file("jpeg", "9e")
SIMD = Compilation(file("pillow-simd", "12.1.1.post0"), (), TURBO, TURBO, "avx2")
RECIPE = CellFiles((), (file("python", "3.11.9"), file("pytorch", "2.6.0")), SIMD, ())
PROOF = {
    "errors": {},
    "distribution": "pillow",
    "pillow": "12.1.1.post0",
    "pillow_file": "/venv/PIL/_imaging.so",
    "simd": "avx2",
    "jpeg": "libjpeg-turbo 3.2.0",
    "jpeg_headers": "libjpeg-turbo 3.2.0",
    "jpeg_file": "/venv/pillow.libs/libjpeg.so",
}


def reading(pixels=None, formats=(), **proof):
    pixels = {"JPEG": "1", "PNG": "2"} if pixels is None else pixels
    return {"proof": {**PROOF, **proof}, "pixels": pixels, "formats": formats}


def test_a_wheel_may_read_more_than_its_cell():
    assert fault_of(RECIPE, reading(), reading({"JPEG": "1", "PNG": "2", "WebP": "3"})) is None


@pytest.mark.parametrize(
    ("in_venv", "words"),
    [
        (reading({"JPEG": "1", "PNG": "other"}), "differ from the cell's for PNG"),
        (reading({"JPEG": "1"}), "differ from the cell's for PNG"),
        (reading(simd="sse4"), "loaded sse4"),
        (reading(distribution="pillow-simd"), "loaded pillow-simd"),
        (reading(jpeg_file="/usr/lib/libjpeg.so.8"), "/usr/lib"),
        (reading(decode_error="broken data stream"), "broken data stream"),
        (reading(errors={"pillow": "no libtiff.so.6"}), "libtiff.so.6"),
    ],
)
def test_a_wheel_that_is_not_the_cells_pillow_is_refused(in_venv, words):
    assert words in fault_of(RECIPE, reading(), in_venv)


def test_no_pixels_to_compare_is_not_a_pass():
    assert "cannot be compared" in fault_of(RECIPE, reading({}), reading())


def test_a_format_is_lacking_without_its_codec_or_without_its_reader():
    own = reading({"JPEG": "1", "WebP": "2", "AVIF": "3"}, ["JPEG", "AVIF", "QOI"])
    assert lacking(own, reading({"JPEG": "other"}, ["JPEG"])) == ["AVIF", "QOI", "WebP"]


def test_the_version_names_the_build():
    assert version_of(SIMD) == "12.1.1.post0+simd.avx2.turbo3.2.0"
    checkout = Compilation(file("pillow", "13.1.0.dev0+mine", "folder"), (), IJG, IJG, "none")
    assert version_of(checkout) == "13.1.0.dev0+mine.ijg9e.srcabababab"
