"""Telling magnitude images from the other components of a complex signal."""

# Values of ImageType and ComplexImageComponent, as scanners and dcm2niix write them.
NOT_MAGNITUDE = frozenset(
    {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
    | {"FIELD_MAP", "FIELDMAPHZ", "VELOCITY", "VELOCITY MAP"}
)
OTHER_COMPONENT = "a phase, real or imaginary image"  # why such a file is left out
