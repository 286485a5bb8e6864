"""Reading a store, so that a lost or damaged chunk is an error and never a picture."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore

from distalign.errors import DataError, DistalignError, UsageError
from distalign.store.layout import FORMAT_VERSION
from distalign.store.location import Location


class _EveryChunk(WrapperStore[Store]):
    """We write every chunk, so one that is absent was lost. Zarr would silently fill it in."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await self._store.get(key, prototype, byte_range)
        if content is None and "/c/" in key:
            raise FileNotFoundError(f"chunk {key} is missing")
        return content


def check_version(attributes: Mapping[str, Any], where: Location) -> None:
    """Refuse what a later release wrote."""
    if attributes.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise UsageError(
            f"{where} has format version {attributes['format_version']}, and this release reads "
            f"up to {FORMAT_VERSION}; upgrade distalign"
        )


def subject_names(store: Location, *kinds: str) -> list[str]:
    """The subjects of a store, with those that were begun and never finished."""
    attributes = store.attributes()
    if attributes is None:
        found = "is not a Zarr v3 store" if store.exists() else "does not exist"
        raise UsageError(f"{store} {found}")
    if attributes.get("distalign", kinds[0]) not in kinds:
        raise UsageError(f"{store} is a {attributes['distalign']} store, not a {kinds[0]} store")
    check_version(attributes, store)
    names = [name for name in store.folders() if not name.startswith(".")]
    if "distalign" not in attributes:
        names = [name for name in names if (store / name).attributes() is not None]
    if not names:
        raise UsageError(f"{store} has no subjects; each one must be a child group")
    return names


def open_subject(group: Location, *, dask: bool = False) -> xr.Dataset:
    """One complete subject, with no pixel read yet."""
    attributes = group.attributes()
    if attributes is None:
        raise DataError("it was never finished; run the command that wrote it again")
    check_version(attributes, group)
    store = group.zarr_store(read_only=True)
    with reading():
        return xr.open_zarr(
            # A store that a user wrote may rightly leave out chunks of zeros.
            _EveryChunk(store) if attributes.get("complete") else store,
            consolidated=False,
            zarr_format=3,
            chunks={} if dask else None,
            decode_timedelta=False,
        )


@contextmanager
def reading() -> Iterator[None]:
    """Report stored data that cannot be read as that, whichever codec noticed."""
    try:
        yield
    except (DistalignError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"its stored data is damaged or out of reach: {error}") from error
