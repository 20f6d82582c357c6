"""A playback as a GIF."""

import io
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtGui import QImage, QPainter

from ....model import Report, ShardscopeError
from ....model.core.arrays import Ints
from ....model.core.progress import Progress, unwatched
from ....model.present.diagram.scene import Scene
from ....model.present.diagram.wires import overlapping
from ....model.present.playback.playback import Playback
from ....model.present.playback.step import StepPlayback
from ..ink import Ink
from ..legend import legend_entries
from ..legend_drawing import LEGEND_HEIGHT, paint_entries
from ..lettering import wrapped
from ..sprites import paint_frame
from .backends import render_image
from .figure import FigureOptions, figure_of
from .options import SCREEN_WIDTH_MM

_FRAMES_A_SECOND, _MAX_FRAMES = 12, 200
_MAX_SHARDS_DRAWN = 3_000_000  # over all the frames
_MAX_PIXELS = 2_000_000
_LINE_PX = 17

Pixels = NDArray[np.uint32]  # RGBX


class Film(NamedTuple):
    """Whole frames would take most of a gigabyte, so each is kept as the pixels in which it differs from the still."""

    still: Pixels
    changes: list[tuple[Ints, Pixels]]
    size: tuple[int, int]
    frame_ms: int

    def frame(self, index: int) -> bytes:
        pixels, (places, values) = self.still.copy(), self.changes[index]
        pixels[places] = values
        return pixels.tobytes()


def shoot(
    report: Report, playback: Playback, options: FigureOptions, speed: float = 1, progress: Progress = unwatched
) -> Film:
    """The figure is drawn once, and each frame over a copy of it."""
    look, theme = options.look._replace(view="detailed"), options.theme.replace("transparent", "light")
    width_mm = options.width_mm or {"page": SCREEN_WIDTH_MM, "column": SCREEN_WIDTH_MM / 2}.get(options.size)
    options = replace(
        options,
        chart=None,
        shows_model=False,
        look=look,
        theme=theme,
        width_mm=width_mm,
        area=options.area or playback.area,
    )
    picture = figure_of(report, replace(options, legend=False))
    assert picture.hall
    scene, (x, y, view) = Scene(report, options.look), picture.hall
    count = min(round(playback.screen_s / speed * _FRAMES_A_SECOND), _MAX_FRAMES)
    shards = len(overlapping(scene.diagram.device_rects[report.placement], view.world))
    if isinstance(playback, StepPlayback) and count * shards > _MAX_SHARDS_DRAWN:
        raise ShardscopeError(
            f"A GIF of this step can show up to {_MAX_SHARDS_DRAWN // count:,} shards, not {shards:,}. "
            "Zoom in first, or pass --area."
        )
    if picture.width_px * picture.height_px > _MAX_PIXELS:
        raise ShardscopeError(f"A GIF can have up to {_MAX_PIXELS // 10**6} million pixels. Choose a smaller width.")
    foot_px = 2 * _LINE_PX + 12 + (2 * LEGEND_HEIGHT if options.legend else 0)
    still = render_image(picture._replace(height_px=picture.height_px + foot_px), 1)
    still, width_px = still.convertToFormat(QImage.Format.Format_RGBX8888), picture.width_px - 28
    with QPainter(still) as painter:
        painter.scale(picture.zoom, picture.zoom)
        entries = legend_entries(scene, view, playback) if options.legend else []
        top = picture.height_px + foot_px - 1.5 * LEGEND_HEIGHT - 4
        paint_entries(Ink(painter, picture.theme, is_export=True), entries, 14, top, width_px, 2)
    changes = []
    still_pixels = np.frombuffer(still.constBits(), np.uint32).copy()
    for time_s in np.linspace(0, playback.duration_s, count, endpoint=False).tolist():
        progress(len(changes) / count)
        image, frame = still.copy(), playback.frame(time_s)
        with QPainter(image) as painter:
            painter.scale(picture.zoom, picture.zoom)
            ink = Ink(painter, picture.theme, is_export=True)
            size_px = 13 if len(wrapped(frame.caption, width_px, 13)) <= 2 else 10
            for i, line in enumerate(wrapped(frame.caption, width_px, size_px)[:3]):
                ink.text(line, 14, picture.height_px + 4 + i * 1.3 * size_px, size_px)
            with ink.at(x, y), ink.clipped((0, 0, view.width_px, view.height_px)):
                paint_frame(ink, scene, view, frame)
        pixels = np.frombuffer(image.constBits(), np.uint32)
        places = np.flatnonzero(pixels != still_pixels)
        changes.append((places, pixels[places]))
    return Film(still_pixels, changes, (still.width(), still.height()), round(playback.screen_s / speed * 1000 / count))


def gif_bytes(film: Film, progress: Progress = unwatched) -> bytes:
    """One palette for all the frames keeps the still parts still."""
    from PIL import Image

    width, height = film.size
    count = len(film.changes)
    samples = [film.frame(index) for index in range(0, count, count // 8 + 1)]
    strip = Image.frombytes("RGB", (width, height * len(samples)), b"".join(samples), "raw", "RGBX")
    palette, images = strip.quantize(255, Image.Quantize.FASTOCTREE), []
    for done in range(count):
        progress(done / count)
        image = Image.frombytes("RGB", film.size, film.frame(done), "raw", "RGBX")
        images.append(image.quantize(palette=palette, dither=Image.Dither.NONE))
    output = io.BytesIO()
    images[0].save(output, "GIF", save_all=True, append_images=images[1:], duration=film.frame_ms, loop=0)
    return output.getvalue()
