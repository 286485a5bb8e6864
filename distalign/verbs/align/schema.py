"""What an aligned store holds."""

from distalign.data.schema import EACH_FRAME, Schema, Variable

ALIGNED = Schema(
    "aligned",
    {
        "embedding": Variable(("sample", "component"), "position in the common space"),
        "paired": Variable(("sample",), "true for samples that were linked to another dataset"),
        "time": Variable(("sample",), "time since the first sample of any dataset", "s"),
        "gate": Variable(("sample",), "amplitude gate, from 0 where component 1 is highest"),
        "frame_embedding": Variable((*EACH_FRAME, "component"), "position of a volunteer's frame"),
        "volume_at": Variable(("level",), "volume nearest to 0%, 10% ... 100% of the first axis"),
    },
)
