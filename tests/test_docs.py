"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

import distalign
from distalign.cli import _parser
from distalign.phantoms import kicking_fetus
from tests.formats.dicom_files import write_series
from tests.scans import cropped

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ONLY_PARSED = re.compile(r"^distalign (demo|cluster)\b|://|--scheduler|NAME| /")
NEEDS_A_CLUSTER = re.compile(r"Client\(")

every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def examples(path):
    """A page's Python blocks and distalign commands in order, as (language, text)."""
    for language, text in BLOCK.findall(path.read_text("utf-8")):
        if language == "python":
            yield language, text
        elif language in ("sh", ""):
            for line in text.replace("\\\n", " ").splitlines():
                if line.startswith("distalign "):
                    yield "sh", line


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def inputs(phantom):
    """How to make each input that a page may take for granted, by its name there."""
    scan = cropped(phantom.dataset, (20, 48), (14, 50))

    def dicom(name):
        write_series(name, scan["image"].values, np.array(scan.attrs["affine"]), phantom.time)

    def results(name):
        if Path("scans").exists():
            distalign.stack("scans", name, bins=4)
        else:
            distalign.stack({"first": scan, "second": scan}, name)

    def patches(name):
        Path(name).mkdir()
        some = kicking_fetus().dataset.isel(patch=slice(None, None, 7))
        for number in range(some.sizes["patch"]):
            for variable, suffix in (("patches", ""), ("mask", "_mask")):
                image = nib.Nifti1Image(some[variable].values[number].T.astype("f4"), np.eye(4))
                nib.save(image, f"{name}p{number}{suffix}.nii")

    def lesion(name):
        shape, affine = (40, 40, 40), np.diag([2.0, 2, 2, 1])
        affine[:3, 3] = phantom.lesion_path(0) - 40
        mask = phantom.lesion_masks(shape, affine)[0].T.astype("u1")
        nib.save(nib.Nifti1Image(mask, np.diag([-1, -1, 1, 1]) @ affine), name)

    angle = np.linspace(0, 3, 60)[:, None]
    return {
        "dicom-folder/": dicom,
        "scans/": dicom,
        "results.zarr": results,
        "lesion.nii.gz": lesion,
        "patches/": patches,
        "a.npy": lambda name: np.save(name, np.cos(angle + np.arange(3))),
        "b.csv": lambda name: np.savetxt(name, np.sin(angle + np.arange(4)), delimiter=","),
    }


@every_page
def test_examples_run(path, inputs, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    steps = []
    for language, text in examples(path):
        if language == "sh":
            _parser().parse_args(shlex.split(text, comments=True)[1:])
        else:
            compile(text, path.name, "exec")
        if not (NEEDS_A_CLUSTER if language == "python" else ONLY_PARSED).search(text):
            steps.append((language, text))

    everything = "\n".join(text for _, text in steps)
    for name, make in inputs.items():
        if re.search(rf'[ "]{re.escape(name)}', everything) and f"-o {name}" not in everything:
            make(name)

    variables = {}
    for language, text in steps:
        if language == "python":
            exec(compile(text, path.name, "exec"), variables)
        else:
            status, *output = cli(*shlex.split(text, comments=True)[1:])
            assert status == 0, (text, output)


@every_page
def test_links_resolve(path):
    for link in re.findall(r"\]\(([^)\s]+)\)", BLOCK.sub("", path.read_text("utf-8"))):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert not [path.name for path in PAGES[1:] if f"(docs/{path.name})" not in readme]
