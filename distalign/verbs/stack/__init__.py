"""`stack`: slices to 4D volumes."""

from distalign.engine.settings import CohortSettings
from distalign.verbs.import_.settings import ImportSettings
from distalign.verbs.signal_settings import SignalSettings
from distalign.verbs.stack.settings import StackSettings
from distalign.verbs.verb import FILES, Verb

VERB = Verb(
    __name__,
    about="stack each subject's slices into 4D volumes",
    doing="stacking",
    reads="a cohort store, or scanner files",
    writes="results.zarr",
    settings=(StackSettings, SignalSettings, ImportSettings, CohortSettings),
    takes=("cohort", FILES),
    kind="results",
)
