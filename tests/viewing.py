"""Reading the report's viewer as a person does: from the pixels on the screen."""

import base64

import cv2
import numpy as np


def drawn(page):
    """The first viewer, once its pictures are up to date."""
    page.locator(".viewer[aria-busy=false]").first.wait_for()
    return page.locator(".viewer").first


def decoded(url):
    content = base64.b64decode(url.partition(",")[2])
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1].astype(int)


def colours(canvas):
    """Its (down, across, RGB) pixels."""
    return decoded(canvas.evaluate("canvas => canvas.toDataURL()"))


def greys(canvas):
    """Its (down, across) pixels, with 0 for whatever is drawn over the picture in colour."""
    return without_colour(colours(canvas))


def without_colour(pixels):
    return np.where(np.ptp(pixels, axis=-1) == 0, pixels[..., 0], 0)


def middle_of(mask):
    """The (across, down) centre of some pixels, as shares of the picture."""
    assert mask.any()
    return ((np.argwhere(mask).mean(axis=0) + 0.5) / mask.shape)[::-1]
