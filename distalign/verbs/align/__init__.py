"""`align`: datasets, or a cohort's volunteers, into one space."""

from distalign.engine.settings import RunSettings
from distalign.verbs.align.settings import AlignSettings
from distalign.verbs.verb import FILES, Verb

VERB = Verb(
    __name__,
    about="put datasets, or a cohort's volunteers, in one space",
    doing="aligning",
    reads="two or more Zarr, NIfTI, .npy or CSV files, or one results store",
    writes="aligned.zarr",
    settings=(AlignSettings, RunSettings),
    takes=("results", FILES),
    kind="aligned",
)
