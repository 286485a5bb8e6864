"""What a results store holds."""

from distalign.data.schema import EACH_FRAME, FRAME_VARIABLES, SIGNAL, Schema, Variable
from distalign.screening.reasons import LeftOut

_REASONS = ", ".join(f"{why.value} {why.word}" for why in LeftOut)
_ONE_VOLUME = ("slice", "row", "col")
_EACH_SLICE = ("volume", "slice")

PROJECTIONS = {
    "average": Variable(_ONE_VOLUME, "mean of all binned frames", SIGNAL),
    "maximum": Variable(_ONE_VOLUME, "maximum over the bins", SIGNAL),
    "minimum": Variable(_ONE_VOLUME, "minimum over the bins", SIGNAL),
    "mid_ventilation": Variable(_ONE_VOLUME, "volume at the mean amplitude", SIGNAL),
}
RESULTS = Schema(
    "results",
    {
        "volumes": Variable(("volume", *_ONE_VOLUME), "stacked volumes", SIGNAL),
        "source": Variable(_EACH_SLICE, "frame that the slice came from"),
        "missing": Variable(_EACH_SLICE, "true where the slice never saw the volume's state"),
        "missing_mm": Variable(_EACH_SLICE, "amplitude between that frame and the volume", "mm"),
        "volume_amplitude": Variable(("volume",), "breathing amplitude of the volume", "mm"),
        "volume_direction": Variable(("volume",), "1 inhaling, -1 exhaling, 0 either or unknown"),
        "state": Variable((*EACH_FRAME, "component"), "position in the aligned manifold"),
        "amplitude": Variable(EACH_FRAME, "breathing amplitude, rising on inhaling", "mm"),
        "direction": Variable(EACH_FRAME, "1 inhaling, -1 exhaling, 0 unknown"),
        "confidence": Variable(EACH_FRAME, "chance of an error below a tenth of a breath"),
        "left_out": Variable(EACH_FRAME, f"why the frame was left out: {_REASONS}"),
        "enhancement": Variable(EACH_FRAME, "rise in brightness since the slice's first frames"),
        "bin": Variable(EACH_FRAME, "bin of the frame, or -1"),
        "still": Variable(("slice",), "true where no motion stands out from the noise"),
        "weight": Variable(("slice",), "weight of the slice in the alignment"),
        "profile": Variable((*EACH_FRAME, "along"), "frame along the cut across slices", SIGNAL),
        "volume_profile": Variable(("slice", "volume", "along"), "volume along that cut", SIGNAL),
        "preview": Variable(
            ("slice", "shown", "down", "across"), "some volumes and frames, reduced", SIGNAL
        ),
        **PROJECTIONS,
        **FRAME_VARIABLES,
    },
)
