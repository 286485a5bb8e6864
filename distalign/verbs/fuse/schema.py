"""What a fused store holds."""

from distalign.data.schema import PICTURE_DIMS, SIGNAL, Schema, Variable

_EACH_POSE = ("pose", *PICTURE_DIMS)

MAPS = {
    "fused": Variable(_EACH_POSE, "fused image, 0 where nothing is known", SIGNAL),
    "coverage": Variable(
        _EACH_POSE, "patches of the pose that cover the pixel, 0 if it is borrowed or filled in"
    ),
    "disagreement": Variable(_EACH_POSE, "RMS difference of those patches from it", SIGNAL),
}
FUSED = Schema(
    "fused",
    {
        **MAPS,
        "pose_of": Variable(("patch",), "image that belongs to the patch"),
        "embedding": Variable(("patch", "component"), "position of the patch in the manifold"),
        "place": Variable(("pose", "component"), "position of the image in the manifold"),
        "transform": Variable(
            ("patch", "to_axis", "from_axis"),
            "rigid matrix from the patch's given position to its fused one, in mm; NaN if left out",
        ),
        "patch_error": Variable(("patch",), "RMS error of the patch's held-out pixels", SIGNAL),
    },
)
