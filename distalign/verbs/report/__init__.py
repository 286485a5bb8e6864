"""`report`: results as one page of HTML."""

from distalign.verbs.verb import Verb

VERB = Verb(
    __name__,
    about="write a results store's page of HTML",
    doing="reporting",
    reads="one results, model, aligned or fused store",
    writes="report.html",
    settings=(),
    takes=("results", "model", "aligned", "fused"),
    many=False,
)
