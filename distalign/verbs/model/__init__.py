"""`model`: slices to one anatomy and its motion in 3D."""

from distalign.engine.settings import CohortSettings
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.model.settings import ModelSettings
from distalign.verbs.signal_settings import SignalSettings
from distalign.verbs.verb import FILES, Verb

VERB = Verb(
    __name__,
    about="fit a mid-position image and its motion in 3D to each subject's slices",
    doing="modelling",
    reads="a cohort store, or scanner files",
    writes="model.zarr",
    settings=(ModelSettings, SignalSettings, ImportSettings, CohortSettings),
    takes=("cohort", FILES),
    kind="model",
)
