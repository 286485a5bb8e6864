"""What exporting and tracking share: where a subject's files may go, and whose they are."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distalign import __version__
from distalign.data.digests import digest
from distalign.data.schema import check_name
from distalign.engine.outcome import Listener
from distalign.engine.sources import Place
from distalign.errors import DataError, UsageError
from distalign.exports.content import Content
from distalign.store import provenance
from distalign.store.location import Location
from distalign.store.members import Member
from distalign.store.ownership import check_outside_stores, is_zarr

if TYPE_CHECKING:
    from distalign.exports.dicom_originals import Originals


def output_folder(output: Place) -> Location:
    folder = Location.of(output)
    if folder.path is None or folder.path.is_file():
        raise UsageError(f"{folder} is not a folder")
    return folder


def check_clear_of(folder: Location, names: Collection[str], *inputs: object) -> None:
    """Refuse a folder in which these subjects' own would lie in a store, or in an input."""
    for given in inputs:
        if isinstance(given, Location) and any((folder / name).within(given) for name in names):
            raise UsageError(f"the output {folder} would change the input {given}")
    check_outside_stores(folder / "subject")


def own_folder(folder: Location, name: str, member: Member, kind: str) -> Path:
    """That of a subject which has a result of this kind."""
    member.check()
    if provenance.kind_of(member.attributes or {}) != kind:
        raise DataError(f"it is not of the kind {kind}, as the other subjects are")
    own = Location.of((folder / check_name(name)).url)
    if is_zarr(own):
        raise DataError(f"{own} is a store; choose another folder")
    return Path(own.url)


def originals_in(folder: str | None, listener: Listener) -> Originals | None:
    if not folder:
        return None
    from distalign.exports.dicom_originals import Originals  # pydicom is slow to import

    listener.noted("reading the headers of the originals")
    return Originals(Path(folder).resolve())


def matched(
    originals: Originals, contents: Mapping[str, Content], format: str
) -> tuple[dict[str, str], dict[str, Path]]:
    """The real UIDs of a subject's instances, and for DICOM one original of each stack."""
    uids: dict[str, str] = {}
    files: dict[str, Path] = {}
    for stack, one in contents.items():
        instances = one.instances(format)
        uids |= originals.revealed(instances)
        if format == "dicom":
            files[stack] = originals.file_of(instances, one.affine)
    if files:
        originals.check_one_study(uids)
    return uids, files


def anonymous_name(name: str, attributes: Mapping[str, Any]) -> str:
    """The subject's, unless that may be the patient's."""
    named_so = provenance.is_named_after_file(name, attributes)
    return f"scan-{_scan_ids(attributes)[0][:8]}" if named_so else name


def provenance_record(attributes: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """What made the result and the files, and the digests by which their scan is known."""
    scan = _scan_ids(attributes)
    return {
        "provenance": provenance.provenance_of(attributes),
        "exported_by": {"distalign": __version__, **options},
        "scan": scan,
        "input": digest(scan[1], provenance.input_of(attributes).get("header")),
    }


def _scan_ids(attributes: Mapping[str, Any]) -> list[str]:
    """The scan's name, and its pixels'. A result with no record is known by what it measured."""
    scan = provenance.scan_of(attributes) or digest(attributes.get("affine"), attributes["quality"])
    return [
        scan,
        provenance.input_of(attributes).get("pixels", scan),
        *provenance.format_1_ids(attributes),
    ]
