"""Finding a subject's original DICOM files by instance UID. Only headers are read."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom.filereader import read_partial
from pydicom.tag import Tag

from distalign.data.digests import concealed_uid, digest
from distalign.errors import DataError, UsageError
from distalign.exports.dicom_study import INHERITED, Study, is_legal
from distalign.formats.dicom_file import field_text, is_dicom
from distalign.formats.files import walk

# Not the frame of reference: some anonymisers give every file its own.
_IDENTITY = ("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID")
_INDEXED = ("SOPInstanceUID", "ImagePositionPatient", "FrameOfReferenceUID", *_IDENTITY)


@dataclass(frozen=True, slots=True)
class _File:
    path: str
    uid: str
    identity: str  # a digest of the patient and the study
    position: bytes
    legal: bool  # whether its frame of reference has a legal UID


class Originals:
    """The DICOM files under a folder, which is read once for a whole cohort."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UsageError(f"the originals {folder} are not a folder")
        self._files: dict[str, list[_File]] = {}  # by concealed UID
        for paths in walk(folder, seen=set()):
            for path in paths:
                self._add(path)

    def _add(self, path: Path) -> None:
        if not path.is_file():
            return
        try:
            fields = _read(path, _INDEXED)
        except Exception:  # not DICOM, or damaged: a subject that needs it finds it absent
            return
        identity = digest(*(field_text(fields.get(keyword, b"")) for keyword in _IDENTITY))
        legal = is_legal(field_text(fields.get("FrameOfReferenceUID", b"")))
        uid = field_text(fields.get("SOPInstanceUID", b""))
        file = _File(str(path), uid, identity, fields.get("ImagePositionPatient", b""), legal)
        self._files.setdefault(concealed_uid(uid), []).append(file)

    def revealed(self, instances: np.ndarray) -> dict[str, str]:
        """Each concealed instance as its original has it, if all of those are here."""
        self._uids(instances)
        parts = (one.partition("#") for one in instances.ravel().tolist() if one)
        return {uid + mark + n: self._files[uid][0].uid + mark + n for uid, mark, n in parts}

    def _uids(self, instances: np.ndarray) -> list[str]:
        uids = sorted({one.partition("#")[0] for one in instances.ravel().tolist()} - {""})
        if not uids:
            raise DataError("its frames have no DICOM instance UIDs; export it without originals")
        if absent := [uid for uid in uids if uid not in self._files]:
            raise DataError(
                f"{len(absent)} of its {len(uids)} original files are not among the originals; "
                "give the folder that it was imported from"
            )
        return uids

    def check_one_study(self, instances: Iterable[str]) -> None:
        """Refuse concealed instances whose originals do not agree on whose they are."""
        files = (file for one in instances for file in self._files[one.partition("#")[0]])
        if len({file.identity for file in files}) > 1:
            raise DataError(
                "the originals with its instance UIDs differ in patient or study; "
                "give a folder that holds only one copy of them"
            )

    def file_of(self, instances: np.ndarray, affine: np.ndarray) -> Path:
        """One original of a subject, if all are here and agree on whose they are.

        `instances` is (volume, slice): concealed, or empty where there is no source.
        Messages name no file, since folders are often named after patients.
        """
        uids = self._uids(instances)
        self.check_one_study(uids)
        for number, column in enumerate(instances.T.tolist()):
            # A single-frame file states its place at the top of its header.
            for uid in set(column) & self._files.keys() - {""}:
                _check_place(self._files[uid][0], affine, number)
        return Path(max((self._files[uid][0] for uid in uids), key=lambda file: file.legal).path)


def study_of(original: Path, seed: str = "") -> Study:
    """The study of an original file. Text keeps its bytes, and so its character set."""
    fields = _read(original, ("SOPClassUID", *INHERITED))
    source_class = field_text(fields.pop("SOPClassUID", b"")) or pydicom.uid.MRImageStorage
    if "StudyInstanceUID" not in fields:
        raise DataError("its originals name no study; export it without originals")
    return Study.inherited(fields, source_class, seed)


def _check_place(file: _File, affine: np.ndarray, number: int) -> None:
    """Anonymisers reuse UIDs, and sharing a frame of reference claims the same coordinates."""
    if file.position:
        position = np.array(field_text(file.position).split("\\"), float)
        apart = np.linalg.norm(position - (affine @ [0, 0, number, 1])[:3])
        if apart > np.linalg.norm(affine[:3, 2]) / 2:
            raise DataError(
                f"the original of slice {number} lies {apart:.1f} mm from where the results put "
                "it, so it is of another scan; give the folder that the subject was imported from"
            )


def _read(path: Path, keywords: Collection[str]) -> dict[str, bytes]:
    """The fields that are not empty, unconverted: pydicom's warnings would quote their values."""
    tags = {keyword: Tag(keyword) for keyword in keywords}
    last = int(max(tags.values()))
    with path.open("rb") as file:
        if not is_dicom(file):
            raise DataError("it is not DICOM")
        header = read_partial(
            file, lambda tag, *_: int(tag) > last, force=True, specific_tags=[*tags.values()]
        )
    fields = {}
    for keyword, tag in tags.items():
        value = getattr(header.get_item(tag), "value", None)
        if value and not isinstance(value, bytes):  # pydicom converts the character set itself
            value = (value if isinstance(value, str) else "\\".join(value)).encode()
        if value and field_text(value):
            fields[keyword] = value
    return fields
