"""`fuse`: ultrasound patches to a picture for each pose."""

from distalign.engine.settings import CohortSettings
from distalign.verbs.fuse.settings import FuseSettings, PatchSettings
from distalign.verbs.verb import FILES, Verb

VERB = Verb(
    __name__,
    about="register overlapping patches, and fuse them into one picture for each pose",
    doing="fusing",
    reads="a patches store, folders of images, tracked sweeps, or DICOM cines",
    writes="fused.zarr",
    settings=(FuseSettings, PatchSettings, CohortSettings),
    takes=("patches", FILES),
    kind="fused",
)
