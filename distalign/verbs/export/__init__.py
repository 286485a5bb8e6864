"""`export`: results to the files that other programs open."""

from distalign.verbs.export.settings import ExportSettings
from distalign.verbs.verb import Verb

VERB = Verb(
    __name__,
    about="write results as files for other programs",
    doing="exporting",
    reads="one results, model or fused store",
    writes="DIR",
    settings=(ExportSettings,),
    takes=("results", "model", "fused"),
    many=False,
)
