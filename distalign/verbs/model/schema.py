"""What a model store holds."""

from distalign.data.schema import EACH_FRAME, FRAME_VARIABLES, SIGNAL, Schema, Variable
from distalign.verbs.stack.schema import RESULTS

OF_THE_STATE = ("amplitude", "direction", "left_out")
_OF_THE_BINS = ("bin", "volume_amplitude", "volume_direction")
_CELLS = ("motion_z", "motion_y", "motion_x")
MODELS = Schema(
    "model",
    {
        "midposition": Variable(("z", "y", "x"), "anatomy at its time-averaged position", SIGNAL),
        "motion": Variable(
            ("mode", "axis", *_CELLS),
            "LPS displacement for a unit of the mode's coefficient",
            "mm",
        ),
        "coefficient": Variable((*EACH_FRAME, "mode"), "weight of the mode in the frame"),
        "bin_coefficient": Variable(("volume", "mode"), "weight of the mode in the bin"),
        "residual": Variable(
            _CELLS, "unexplained signal in held-out frames, as a share of tissue's"
        ),
        **{name: RESULTS.variables[name] for name in (*OF_THE_STATE, *_OF_THE_BINS)},
        **FRAME_VARIABLES,
    },
)
