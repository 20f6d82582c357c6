"""A playback as a GIF."""

import io
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QImage, QPainter

from ...model import Report
from ...model.diagram.playback import Playback
from ...model.diagram.scene import Scene
from ...model.progress import Progress, unwatched
from ..canvas.ink import Ink
from ..canvas.lettering import elided
from ..canvas.sprites import paint_frame
from .figure import FigureOptions, figure_of
from .render import render_image

_FRAMES_A_SECOND, _MOST_FRAMES = 12, 200
_CAPTION_PX = 28


class Film(NamedTuple):
    frames: list[bytes]  # RGBX
    size: tuple[int, int]
    frame_ms: int


def shoot(report: Report, playback: Playback, options: FigureOptions) -> Film:
    """The figure is drawn once, and each frame over a copy of it."""
    picture = figure_of(report, replace(options, chart=None, theme=options.theme.replace("transparent", "light")))
    assert picture.hall
    scene, (x, y, view) = Scene(report, options.look), picture.hall
    still = render_image(picture._replace(height_px=picture.height_px + _CAPTION_PX), 1).convertToFormat(
        QImage.Format.Format_RGBX8888
    )
    count, frames = min(round(playback.screen_s * _FRAMES_A_SECOND), _MOST_FRAMES), []
    for time_s in np.linspace(0, playback.duration_s, count, endpoint=False).tolist():
        image, frame = still.copy(), playback.frame(time_s)
        with QPainter(image) as painter:
            ink = Ink(painter, picture.theme, is_export=True)
            ink.text(elided(frame.caption, picture.width_px - 44, 13), 22, picture.height_px + _CAPTION_PX / 2 - 8, 13)
            with ink.at(x, y):
                paint_frame(ink, scene, view, frame, playback.is_step)
        frames.append(bytes(image.constBits()))
    return Film(frames, (still.width(), still.height()), round(playback.screen_s * 1000 / count))


def gif_bytes(film: Film, progress: Progress = unwatched) -> bytes:
    """No Qt here, so it can run in the background. One palette for all the frames keeps the still parts still."""
    from PIL import Image

    width, height = film.size
    samples = film.frames[:: len(film.frames) // 8 + 1]
    palette = Image.frombytes("RGB", (width, height * len(samples)), b"".join(samples), "raw", "RGBX").quantize(
        255, Image.Quantize.FASTOCTREE
    )
    images = []
    for done, frame in enumerate(film.frames):
        progress(done / len(film.frames))
        images.append(
            Image.frombytes("RGB", film.size, frame, "raw", "RGBX").quantize(palette=palette, dither=Image.Dither.NONE)
        )
    output = io.BytesIO()
    images[0].save(output, "GIF", save_all=True, append_images=images[1:], duration=film.frame_ms, loop=0)
    return output.getvalue()
