"""What a model store holds."""

from distalign.data.schema import EACH_FRAME, FRAME_VARIABLES, SIGNAL, Schema, Variable
from distalign.verbs.stack.schema import RESULTS

OF_THE_STATE = ("amplitude", "direction", "left_out")
MODELS = Schema(
    "model",
    {
        "midposition": Variable(("z", "y", "x"), "anatomy at its time-averaged position", SIGNAL),
        "motion": Variable(
            ("mode", "axis", "motion_z", "motion_y", "motion_x"),
            "LPS displacement for a unit of the mode's coefficient",
            "mm",
        ),
        "coefficient": Variable((*EACH_FRAME, "mode"), "weight of the mode in the frame"),
        "preview": Variable(
            ("plane", "shown", "down", "across"), "central planes, as the report shows them"
        ),
        **{name: RESULTS.variables[name] for name in OF_THE_STATE},
        **FRAME_VARIABLES,
    },
)
