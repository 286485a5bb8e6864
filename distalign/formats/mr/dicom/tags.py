"""The fields that are read of an MR image, standard and private."""

from __future__ import annotations

from pydicom.tag import Tag

from distalign.formats.mr.dicom.fields import Private

KEYWORDS = """
    ImageType SOPInstanceUID Modality PatientID PatientName PatientBirthDate StudyInstanceUID
    SeriesInstanceUID FrameOfReferenceUID SeriesNumber SeriesDescription ProtocolName SequenceName
    AcquisitionDateTime AcquisitionTime ContentTime TriggerTime CardiacNumberOfImages
    TemporalPositionIdentifier AcquisitionNumber InstanceNumber EchoTime EchoNumbers
    ComplexImageComponent ImagePositionPatient ImageOrientationPatient PixelSpacing
    SpacingBetweenSlices SliceThickness Rows Columns NumberOfFrames SamplesPerPixel BitsAllocated
    PixelRepresentation RescaleSlope RescaleIntercept PixelData CardiacSynchronizationTechnique
    SoftwareVersions SOPClassUID
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
"""
_SIEMENS, _SIEMENS_XA, _PHILIPS = "SIEMENS MR HEADER", "SIEMENS MR SDI 02", "PHILIPS IMAGING DD 001"
# Seconds since the start of the series.
TIMERS = (0x0019, _SIEMENS, 0x16), (0x0021, _SIEMENS_XA, 0x04), (0x0021, "GEMS_RELA_01", 0x5E)
GE_COMPONENT = (0x0043, "GEMS_PARM_01", 0x2F)  # 0 magnitude, 1 phase, 2 real, 3 imaginary
GE_B_VALUE = (0x0043, "GEMS_PARM_01", 0x39)  # its first value; the others are of other things
# Stored values for a unit of signal.
PHILIPS_SCALE_SLOPE = (0x2005, "PHILIPS MR IMAGING DD 001", 0x0E)
# What may tell two kinds of image apart, and the fields that state it.
KINDS: dict[str, tuple[str | Private, ...]] = {
    "b-value": (
        "DiffusionBValue",
        (0x0019, _SIEMENS, 0x0C),
        GE_B_VALUE,
        (0x2001, _PHILIPS, 0x03),
    ),
    "diffusion direction": ("DiffusionGradientOrientation", (0x0019, _SIEMENS, 0x0E)),
    "inversion time": ("InversionTime",),
    "flip angle": ("FlipAngle",),
    "echo time": ("EchoTime",),
    "repetition time": ("RepetitionTime",),
    "thickness": ("SliceThickness",),
    "coil": ("ReceiveCoilName", (0x0051, _SIEMENS, 0x0F), (0x0021, _SIEMENS_XA, 0x4F)),
    "spin label": ("ASLContext", (0x2005, "PHILIPS MR IMAGING DD 005", 0x29)),
    "sequence": ("ScanningSequence", "SequenceName", "SequenceVariant", "ScanOptions"),
    "contrast agent": ("ContrastBolusAgent",),
    "comment": ("ImageComments",),
}

_OF_KINDS = [field for fields in KINDS.values() for field in fields]
TAG = {key: Tag(key) for key in (*KEYWORDS.split(), *_OF_KINDS) if isinstance(key, str)}
_PRIVATE = [
    *TIMERS,
    GE_COMPONENT,
    PHILIPS_SCALE_SLOPE,
    *(f for f in _OF_KINDS if not isinstance(f, str)),
]
# An owner's block is wherever a writer has put it, which in practice is among the first few.
WANTED = [*TAG.values()] + [
    Tag(group, element)
    for group, element in {
        (group, element)
        for group, _, offset in _PRIVATE
        for block in range(0x10, 0x15)
        for element in (block, block * 0x100 + offset)
    }
]
