"""Tiny scans, each of which can be told from the others by one pixel."""

from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr

from distalign.engine.outcome import Quiet
from distalign.engine.run import Run
from distalign.engine.settings import CohortSettings
from distalign.phantoms import torso
from distalign.store.location import Location
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.import_.sources import find_subjects
from distalign.verbs.stack.plan import plan
from distalign.verbs.stack.schema import RESULTS
from distalign.verbs.stack.settings import StackSettings
from tests.formats.dicom_files import write_series
from tests.formats.nifti_files import write_nifti


@cache
def _phantom():
    return torso(slices=4, frames=16, size=24, seed=0)


def tiny(mark=1):
    """A subject whose every picture has `mark` in its first corner."""
    subject = _phantom().dataset.copy(deep=True)
    subject["image"][..., 0, 0] = mark
    return subject


def cropped(subject, rows, cols):
    """A part of each picture, given as (start, stop). A model's cost grows with its extent."""
    corner = np.eye(4) + np.outer([cols[0], rows[0], 0, 0], [0, 0, 0, 1])
    part = subject.isel(row=slice(*rows), col=slice(*cols))
    return part.assign_attrs(affine=(subject.attrs["affine"] @ corner).tolist())


def nifti(path, mark=1):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_nifti(path, tiny(mark)["image"].values.swapaxes(0, 1), _phantom().affine)
    return path


def dicom(folder, mark=1, **fields):
    """Here the last row differs too, as every part of two patients' pictures does."""
    image = tiny(mark)["image"].values.repeat(2, axis=2).repeat(2, axis=3)
    image[..., -1, :] = mark
    return write_series(folder, image, _phantom().affine, _phantom().time, **fields)


def marks(store):
    """The mark of each subject that plain xarray sees in a cohort or results store."""
    tree = xr.open_datatree(store, engine="zarr", consolidated=False)
    return {name: mark_of(tree[name]) for name in sorted(tree.children)}


def mark_of(subject):
    pixels = subject["image" if "image" in subject else "volumes"].values
    assert pixels.max() < np.iinfo(pixels.dtype).max
    return int(pixels[..., 0, 0].max())


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def graph_of(cohort, output):
    """The tasks that would stack a stored cohort's first subject."""
    graphs = []

    def keep(job):
        plan(job)
        graphs.append(job.graph)

    sources = find_subjects(cohort, None, Quiet(), ImportSettings())[:1]
    run = Run(keep, RESULTS, StackSettings(), CohortSettings(dry_run=True), Quiet())
    run.over(sources, Location.of(output))
    return graphs[0].tasks
