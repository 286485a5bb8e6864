"""Which pictures a fused subject has, and what is said of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distalign.data.verdicts import DOUBTFUL, worst
from distalign.errors import DataError
from distalign.fusion import verdict
from distalign.fusion.held_out import Errors
from distalign.fusion.model import Fusion
from distalign.fusion.registration.groupwise import Registration
from distalign.verbs.fuse.placement import Placement

NOTHING = "every patch's mask is empty, or holds only NaN; there is nothing to fuse"
_EMPTY = "the mask is empty, so nothing is known of the pose"
_FROZEN = "left out, since the video is frozen or blank"
_UNSURE = "motion and misplacement cannot be told apart; if in place, use --positions keep"
_MAY_BE_CINE = (
    "the patches were moved as frames of a short pan, but may be a cine of something that moves; "
    "if they are, use --positions keep"
)
_FEW = 10  # patches
_NAMED = 5  # patches in one reason


@dataclass(frozen=True)
class Fitted:
    """A subject's manifold, and the places in it that are to be pictured."""

    fusion: Fusion
    places: np.ndarray  # (picture, component)
    pose_of: np.ndarray
    empty: np.ndarray  # (patch,): whether its mask is
    left_out: np.ndarray  # (patch,): whether it fits nowhere
    errors: Errors
    noise: float  # its variance
    sweep: bool = False


def asked_pictures(at: Sequence[str] | None, patches: int) -> int | None:
    """How many pictures `at` asks for, if that is known before the poses are."""
    for word in at or ():
        if word.isdecimal() and int(word) >= patches:
            raise DataError(f"at names patch {word}, and its patches are 0 to {patches - 1}")
    return None if at is None else patches if "all" in at else len(at)


def places_at(at: Sequence[str] | None, fusion: Fusion) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's place, and each patch's picture: its own, or else the nearest."""
    embedding = fusion.embedding
    if at is None:
        return fusion.poses, fusion.pose_of
    if "all" in at:
        return embedding, np.arange(len(embedding))
    places = []
    for word in at:
        place = embedding[int(word)] if word.isdecimal() else np.array(word.split(","), float)
        if len(place) != embedding.shape[1]:
            raise DataError(
                f"the point {word} has {len(place)} coordinate(s), and its manifold has "
                f"{embedding.shape[1]}; a result's `embedding` shows where the patches lie"
            )
        places.append(place)
    pose_of = np.argmin([np.square(embedding - place).sum(axis=1) for place in places], axis=0)
    for picture, word in enumerate(at):
        if word.isdecimal():
            pose_of[int(word)] = picture
    return np.array(places), pose_of


def described(
    fitted: Fitted, placement: Placement, overlaps: np.ndarray, notes: Sequence[str]
) -> dict[str, Any]:
    """A result's attributes. `overlaps` says which patches share a pixel with another."""
    count, used = len(overlaps), ~fitted.empty & ~fitted.left_out
    alone, from_nothing = used & ~overlaps, placement.registration.from_nothing
    limits = verdict.WITHOUT_POSITIONS if from_nothing else verdict.WITH_POSITIONS
    limits = verdict.SWEEP if fitted.sweep else limits
    findings = verdict.findings_of(fitted.errors, fitted.noise, limits)
    if from_nothing and len(fitted.fusion.poses) > 1 and used.sum() < _FEW:
        findings.append((DOUBTFUL, "with so few patches and no positions, a pose may be a place"))
    if placement.registration.may_be_cine:
        findings.append((DOUBTFUL, _MAY_BE_CINE))
    findings += [(DOUBTFUL, doubt) for doubt in fitted.fusion.doubts]
    for patches, reason in (
        (fitted.left_out, "left out, with no place that fits the others"),
        (verdict.misfits(fitted.errors), "a far worse fit than the others"),
        (placement.registration.unsure & used, _UNSURE),
        (fitted.empty, _FROZEN if fitted.sweep else _EMPTY),
        (alone & (count > 1), "no overlap with any other, so the pose is a guess"),
    ):
        if patches.any():
            findings.append((DOUBTFUL, f"{_some(np.flatnonzero(patches))}: {reason}"))
    made = f"{len(fitted.places)} image(s) from {count} patches"
    return {
        "affine": placement.affine.tolist(),
        "notes": [*notes, *_registered(placement.registration)],
        "quality": {
            "verdict": worst(one for one, _ in findings),
            "reasons": [reason for _, reason in findings],
            **verdict.figures_of(fitted.errors, fitted.noise),
            "left_out_patches": np.flatnonzero(fitted.left_out).tolist(),
            "empty_patches": np.flatnonzero(fitted.empty).tolist(),
            "isolated_patches": np.flatnonzero(alone).tolist(),
        },
        "summary": "; ".join(filter(None, [made, fitted.fusion.summary])),
    }


def _registered(registration: Registration) -> list[str]:
    if registration.from_nothing:
        return [
            "The patches came with no positions, and are placed by what they show. "
            "Motion of all that a patch shows is taken for its position."
        ]
    moved = registration.moved
    return [f"{moved.sum()} of {len(moved)} positions are corrected."] if moved.any() else []


def _some(patches: np.ndarray) -> str:
    more = f" and {len(patches) - _NAMED} more" if len(patches) > _NAMED else ""
    return f"patch{'es' * (len(patches) > 1)} {', '.join(map(str, patches[:_NAMED]))}{more}"
