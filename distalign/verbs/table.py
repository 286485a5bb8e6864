"""Every verb, by its command."""

from distalign.verbs import align, export, fuse, import_, model, report, stack, track

VERBS = {
    "stack": stack.VERB,
    "model": model.VERB,
    "track": track.VERB,
    "import": import_.VERB,
    "align": align.VERB,
    "fuse": fuse.VERB,
    "export": export.VERB,
    "report": report.VERB,
}
# Those whose results can be reported, by the kind of their store.
MAKERS = {verb.kind: verb for verb in VERBS.values() if verb.kind and verb.has("panel")}
