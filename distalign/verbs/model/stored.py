"""A subject's model, as the verbs that use one read it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import xarray as xr

from distalign.data.stack import Stack
from distalign.data.subject import LONE_STACK
from distalign.errors import DataError
from distalign.exports.content import values_of
from distalign.modelling.forward import Motion, ends_of_a_breath
from distalign.modelling.grid import Grid
from distalign.stacking.bins import bin_phases, bin_title
from distalign.store.members import Member
from distalign.verbs.model.schema import MODELS

_LONGEST_GAP_S = 1.0  # between two frames, across which an instant is interpolated
_SAME_INSTANT_S = 1e-3


class StoredModel:
    """Values are read on demand. Points and vectors are (z, y, x), as in `modelling`."""

    def __init__(self, whole: xr.Dataset, stacks: Mapping[str, xr.Dataset]) -> None:
        if absent := {"midposition", "motion", "bin_coefficient"} - whole.keys():
            raise DataError(f"its model has no `{min(absent)}`; model it again")
        for own in (whole, *stacks.values()):
            held = [own.sizes.get(dim) for dim in ("slice", "frame")]
            if "shape" in own.attrs and list(own.attrs["shape"][:2]) != held:
                raise DataError("it is a selection of frames; give the whole model")
        if list(whole["midposition"].shape) != whole.attrs["image_shape"]:
            raise DataError("it is a selection of voxels; give the whole model")
        self.whole, self.stacks = whole, stacks
        self.digest: str = whole.attrs["digest"]
        self.grid = Grid.of(whole["midposition"].shape, whole["midposition"].attrs["affine"])

    @classmethod
    def of(cls, member: Member) -> StoredModel:
        return cls(member.results()[LONE_STACK], member.stacks())

    @cached_property
    def midposition(self) -> np.ndarray:
        return variable_of(self.whole, "midposition")

    @cached_property
    def motion(self) -> Motion:
        modes = variable_of(self.whole, "motion").transpose(2, 3, 4, 0, 1)[..., ::-1]
        grid = Grid.of(modes.shape[:3], self.whole["motion"].attrs["affine"])
        return Motion(grid, np.ascontiguousarray(modes), ends_of_a_breath(self.coefficients))

    @cached_property
    def bins(self) -> np.ndarray:
        """(bin, mode) coefficients."""
        return variable_of(self.whole, "bin_coefficient")

    @cached_property
    def bin_phases(self) -> list[float]:
        directed, count = bool(variable_of(self.whole, "volume_direction").any()), len(self.bins)
        return bin_phases(range(count), count, self.whole.attrs["settings"]["bin_by"], directed)

    @property
    def bin_titles(self) -> list[str]:
        return [bin_title(own, self.whole.attrs["settings"]["bin_by"]) for own in self.bin_phases]

    @cached_property
    def frames(self) -> dict[str, np.ndarray]:
        """Columns for the usable frames of all stacks, in order of time if that is known."""
        tables = []
        for name, own in self.stacks.items():
            valid = variable_of(own, "valid")
            slices, frames = np.nonzero(valid)
            time = variable_of(own, "time") if "time" in own else np.full(valid.shape, np.nan)
            tables.append(
                {
                    "stack": np.full(len(slices), name, object),
                    "slice": slices,
                    "frame": frames,
                    "time_s": time[valid],
                    "coefficient": variable_of(own, "coefficient")[valid],
                }
            )
        joint = {key: np.concatenate([own[key] for own in tables]) for key in tables[0]}
        order = np.argsort(joint["time_s"], kind="stable")
        return {key: column[order] for key, column in joint.items()}

    @property
    def coefficients(self) -> np.ndarray:
        """(frame, mode), of those frames."""
        return self.frames["coefficient"]

    def at(self, seconds: float) -> np.ndarray:
        """The (mode,) coefficients at an instant, between those of the frames around it."""
        times = self.frames["time_s"]
        if np.isnan(times).any():
            raise DataError("its frames have no times, so it has no instants; use its bins")
        before = times[times <= seconds + _SAME_INSTANT_S]
        after = times[times >= seconds - _SAME_INSTANT_S]
        if not (len(before) and len(after)) or after[0] - before[-1] > _LONGEST_GAP_S:
            nearest = times[np.abs(times - seconds).argmin()]
            raise DataError(
                f"no usable frames lie around {seconds:g} s; the nearest is at {nearest:.3f} s"
            )
        return np.array([np.interp(seconds, times, own) for own in self.coefficients.T])

    def shift(self, name: str) -> np.ndarray:
        """The 4 x 4 matrix that takes a stack's LPS points to the posture of the model."""
        return np.eye(4) + np.outer([*self.stacks[name].attrs["shift_mm"], 0], [0, 0, 0, 1])

    def acquired(self, name: str) -> Stack:
        """A stack's header, in that posture."""
        own = self.stacks[name].attrs
        affine = self.shift(name) @ own["affine"]
        valid = np.ones(own["shape"][:2], bool)
        return Stack(
            own["shape"], np.dtype("f4"), affine, (), valid, thickness_mm=own.get("thickness_mm")
        )


def variable_of(result: xr.Dataset, name: str) -> np.ndarray:
    return values_of(result[name].variable.transpose(*MODELS.variables[name].dims))
