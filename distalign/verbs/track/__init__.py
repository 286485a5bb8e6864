"""`track`: points and masks, followed through a model."""

from distalign.verbs.track.settings import TrackSettings
from distalign.verbs.verb import Verb

VERB = Verb(
    __name__,
    about="follow points or masks through a model, and give the volume that they sweep",
    doing="tracking",
    reads="one model store",
    writes="DIR",
    settings=(TrackSettings,),
    takes=("model",),
    many=False,
    report="track.html",
)
