"""`import`: scanner files to a cohort store."""

from distalign.engine.settings import CohortSettings
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.verb import FILES, Verb

VERB = Verb(
    __name__,
    about="bring scanner files into a cohort store",
    doing="importing",
    reads="scanner files, or folders of them",
    writes="cohort.zarr",
    settings=(ImportSettings, CohortSettings),
    takes=("cohort", FILES),
    kind="cohort",
)
