"""Draws a scene. The screen and every export go through here."""

from collections.abc import Sequence

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.network.unit import PART_NOUNS
from ...model.present.diagram.diagram import View, layer_of_part
from ...model.present.diagram.drawing import TITLE_HEIGHT
from ...model.present.diagram.scene import Scene, load_steps
from ...model.present.diagram.wires import NETWORK, overlapping
from .cells import Cells
from .devices import Devices
from .ink import LEFT, RIGHT, Ink, by_key, centres_of, grown
from .lettering import MIN_TEXT_PX, fitting, text_width
from .links import paint_link_faults, paint_links

_MIN_PART_PX = 2.5
_MIN_TITLE_STRIP_PX = 7
_MIN_NAMED_RACK_PX = 22
_MAX_RINGED_FAULTS = 300
_SHORT_NOUNS = {"nvswitch": ("Switch", "S"), "pcie": ("PCIe", "P"), "cpu": ("CPU", "C"), "nic": ("NIC", "N")}


def _band_role(step: int) -> str:
    return "faint" if step < 0 else f"r{step}"


def paint_scene(ink: Ink, scene: Scene, view: View) -> None:
    ScenePainter(ink, scene, view).paint()


class ScenePainter:
    def __init__(self, ink: Ink, scene: Scene, view: View) -> None:
        self.ink = ink
        self.scene = scene
        self.view = view
        self.diagram = scene.diagram
        self.hall = scene.diagram.hall
        self.wiring = scene.diagram.cluster.wiring
        self.level = scene.diagram.level(view)
        self.radius_px = min(7 * view.scale, 12)
        kinds = self.wiring.kind_of_unit[self.level.units]
        self.owners_by_kind = [(kind, self.level.units[kinds == kind]) for kind in np.unique(kinds).tolist()]

    def paint(self) -> None:
        self._paint_regions()
        if self.level.is_far:
            paint_links(self.ink, self.scene, self.view, self.level)
            self._paint_bands()
            cells = Cells(self.scene, self.view)
            cells.paint(self.ink)
            cells.paint_marks(self.ink)
        else:
            self._paint_units()
            paint_links(self.ink, self.scene, self.view, self.level)
            self._paint_parts()
            self._paint_unit_titles()
            Devices(self.scene, self.view).paint(self.ink)
        if NETWORK in self.scene.look.layers:
            self._paint_switches()
        self._paint_block_titles()
        paint_link_faults(self.ink, self.scene, self.view, self.level)
        self._paint_part_faults()

    def _copies(self, rects: Floats, owners: Ints) -> Floats:
        """[owner, rect] in pixels."""
        copies = np.tile(np.asarray(rects, dtype=float).reshape(-1, 4), (len(owners), 1, 1))
        copies[:, :, :2] += self.hall.unit_rects[owners, None, :2]
        return self.view.rects_px(copies)

    def _in_view(self, rects_px: Floats) -> Ints:
        return overlapping(rects_px, (0, 0, self.view.width_px, self.view.height_px))

    def _paint_regions(self) -> None:
        for kind, fill in (("block", "region"), ("rack", None)):
            regions = [region for region in self.hall.regions if region.kind == kind]
            rects = self.view.rects_px(np.array([region.rect for region in regions]).reshape(-1, 4))
            shown = self._in_view(rects)
            if len(shown) and (kind == "block" or not self.level.is_far):
                self.ink.boxes(rects[shown], fill, "border", self.radius_px)

    def _paint_block_titles(self) -> None:
        """Where a title is taller than its strip, it is cut short and stands on a plate, over the links."""
        blocks = [region for region in self.hall.regions if region.kind == "block"]
        rects = self.view.rects_px(np.array([block.rect for block in blocks]).reshape(-1, 4))
        height = self.hall.title_height * self.view.scale
        for i in self._in_view(rects).tolist():
            (x, y, width, _), title = rects[i].tolist(), blocks[i].title
            forms = [title, title.replace("Scalable unit", "SU").replace("Leaf group", "Group")]
            if height < _MIN_TITLE_STRIP_PX:
                forms = [form for form in forms[1:] if text_width(form, 9, True) < width - 9]
                for form in forms:
                    self.ink.boxes((x + 1, y, text_width(form, 9, True) + 6, 10), "region", None, 2)
            area = x + 4, y, width - 8, max(height, 10)
            self.ink.label(forms, area, np.clip(height * 0.6, 9, 18), "muted", LEFT, bold=True)

    def _paint_units(self) -> None:
        ink, scale = self.ink, self.view.scale
        frames = self.view.rects_px(self.hall.unit_rects[self.level.units])
        ink.boxes(frames, "unit", "border", 1.5 * self.radius_px)
        for kind, owners in self.owners_by_kind:
            panels = self.hall.drawings[kind].panels
            for role in ("domain", "tray", "shelf"):
                chosen = [panel for panel in panels if panel.role == role]
                rects = self._copies(np.array([panel.rect for panel in chosen]), owners).reshape(-1, 4)
                shown = self._in_view(rects)
                if role == "domain":
                    ink.boxes(rects[shown], None, ink.theme.faded("good", 0.5), self.radius_px, dashed=True)
                else:
                    ink.boxes(rects[shown], "tray", None, self.radius_px * 0.6)
                handles = self._copies(np.array([p.handle if p.gpus else p.rect for p in chosen]), owners).reshape(
                    -1, 4
                )
                for i in shown[handles[shown, 2:].min(axis=1) > MIN_TEXT_PX / 2] if role != "domain" else ():
                    ink.label([chosen[i % len(chosen)].label], handles[i], min(18 * scale, 18), "muted")

    def _paint_unit_titles(self) -> None:
        frames = self.view.rects_px(self.hall.unit_rects[self.level.units])
        for owner, (x, y, width, _) in zip(self.level.units.tolist(), frames.tolist(), strict=True):
            self._paint_title(owner, x, y, width)

    def _paint_title(self, owner: int, x: float, y: float, width: float) -> None:
        """In the widest gap between the cables that leave by the top edge."""
        scale, title = self.view.scale, self.diagram.unit_title(owner)
        exits = np.sort(
            [0, *(scale * exit_x for _, exit_x in self.hall.drawings[self.wiring.kind_of_unit[owner]].exits), width]
        )
        exits = exits if self.wiring.fabric.exists and NETWORK in self.scene.look.layers else exits[[0, -1]]
        gaps, size = np.diff(exits), np.clip(17 * scale, 9, 20)
        gap = int(np.argmax(gaps >= min(gaps.max(), size * len(title) * 0.62 + 10)))
        area = x + exits[gap] + max(8 * scale, 2), y + 1, gaps[gap] - max(10 * scale, 3), max(TITLE_HEIGHT * scale, 9)
        self.ink.label([title, title.split()[-1]], area, size, "muted", LEFT, bold=True)

    def _paint_bands(self) -> None:
        """From afar, one band has the colour of the unit's busiest link."""
        for kind, owners in self.owners_by_kind:
            drawing = self.hall.drawings[kind]
            if drawing.unit.channel_is_nvlink.any():
                first_pairs = self.wiring.first_channel[owners] // 2
                pairs = np.flatnonzero(drawing.unit.channel_is_nvlink[::2])
                steps = load_steps(self.scene.pair_load[first_pairs[:, None] + pairs].max(axis=1))
                bands = self._copies(np.array(drawing.far_band), owners)[:, 0]
                for step, rects in by_key(steps, bands):
                    self.ink.cells(rects, _band_role(step))
                if drawing.unit.hosts > 1 and bands[0, 2] >= _MIN_NAMED_RACK_PX:
                    self._name_racks(owners, bands, steps)

    def _name_racks(self, owners: Ints, bands: Floats, steps: Ints) -> None:
        """Each is one NVLink domain, and has its number on the band that stands for its NVSwitches."""
        self.ink.boxes(self.view.rects_px(self.hall.unit_rects[owners]), None, self.ink.theme.faded("good", 0.6))
        width_px, height_px = bands[0, 2:].tolist()
        fit = fitting(((f"Rack {owners.max()}",), (str(owners.max()),)), int(width_px - 4), int(height_px + 1), 11)
        if fit is None:
            return
        for owner, (x, y), step in zip(owners.tolist(), centres_of(bands).tolist(), steps.tolist(), strict=True):
            self.ink.paragraph([str(owner) if fit[0] else f"Rack {owner}"], x, y, fit[1], f"on {_band_role(step)}")

    def _paint_parts(self) -> None:
        for kind, owners in self.owners_by_kind:
            drawing = self.hall.drawings[kind]
            for part_kind in _SHORT_NOUNS:
                parts = drawing.unit.parts(part_kind)
                if not parts or layer_of_part(part_kind) not in self.scene.look.layers:
                    continue
                height_px = drawing.rects[parts[0], 3] * self.view.scale
                if height_px < _MIN_PART_PX or (
                    drawing.unit.hosts > 1 and part_kind != "nvswitch" and not self.level.is_fine
                ):
                    continue
                rects = self._copies(drawing.rects[parts.start : parts.stop], owners).reshape(-1, 4)
                shown = self._in_view(rects)
                outline = self.ink.theme.faded("good", 0.7) if part_kind == "nvswitch" else "border"
                self.ink.boxes(rects[shown], "part", outline, min(self.radius_px * 0.6, height_px / 4))
                if height_px >= MIN_TEXT_PX and len(shown):
                    noun, letter = _SHORT_NOUNS[part_kind]
                    starts = (f"{PART_NOUNS[part_kind]} ", f"{noun} ", letter)[part_kind == "pcie" :]
                    colour = "text" if part_kind == "nvswitch" else "muted"
                    self._label_alike(starts, rects[shown], shown % len(parts), height_px * 0.52, colour)

    def _label_alike(self, starts: Sequence[str], rects_px: Floats, numbers: Ints, size_px: float, colour: str) -> None:
        """All with the fullest start, and in the largest size, that leaves room for the highest number."""
        width_px, height_px = rects_px[:, 2:].min(axis=0).tolist()
        forms = tuple((f"{start}{numbers.max()}",) for start in starts)
        if fit := fitting(forms, int(width_px - 3), int(height_px + 0.5), int(np.clip(size_px, 9, 18))):
            for number, (x, y) in zip(numbers.tolist(), centres_of(rects_px).tolist(), strict=True):
                self.ink.paragraph([f"{starts[fit[0]]}{number}"], x, y, fit[1], colour)

    def _paint_switches(self) -> None:
        for kind, world_rects in self.hall.switch_rects.items():
            rects = self.view.rects_px(world_rects)
            shown = self._in_view(rects)
            if not len(shown):
                continue
            width_px, height_px = rects[0, 2:]
            if width_px < 9:
                self.ink.cells(rects[shown], self.ink.theme.faded("muted", 0.6))
            else:
                self.ink.boxes(rects[shown], "part", self.ink.theme.faded("accent", 0.6), min(height_px / 5, 6))
            if height_px >= MIN_TEXT_PX:
                starts = f"{kind.capitalize()} ", kind[0].upper(), ""
                self._label_alike(starts, rects[shown], shown, height_px * 0.42, "text")
            # From afar the row is thinner than its name, which then stands clear of the whole hall.
            left = rects[0, 0] if height_px > 5 else self.view.rects_px(self.hall.bounds)[0]
            if width_px < 50 and np.ptp(rects[:, 1]) == 0 and left > 50:
                title = {"leaf": "Leaves", "spine": "Spines", "core": "Cores"}[kind]
                self.ink.text(title, left - 8, rects[0, 1] + height_px / 2, 10, "muted", RIGHT)

    def _faulty_parts(self) -> tuple[Floats, Floats]:
        """The rectangles, in pixels, and the health of those in view."""
        gpu_rects, rects, healths = self.diagram.rects_at(self.level), [], []
        for element, health in self.scene.faults.items():
            if element.kind == "part" and element.index < self.wiring.unit(element.owner).gpus:
                rects.append(gpu_rects[self.wiring.first_gpu[element.owner] + element.index])
            elif element.kind in ("part", "leaf", "spine", "core"):
                rects.append(self.diagram.element_rect(element))
            else:
                continue
            healths.append(health)
        rects_px = self.view.rects_px(np.array(rects).reshape(-1, 4))
        shown = self._in_view(rects_px)
        return rects_px[shown], np.array(healths)[shown]

    def _paint_part_faults(self) -> None:
        if not self.scene.faults:
            return
        ink, (rects, healths) = self.ink, self._faulty_parts()
        if len(rects) > _MAX_RINGED_FAULTS:  # so many rings would hide one another, and take seconds
            slowed, failed = rects[healths > 0], rects[healths == 0]
            ink.boxes(slowed, ink.theme.faded("warning", 0.6), "warning")
            ink.boxes(failed, ink.theme.faded("gpu", 0.8), "danger")
            ink.crosses(centres_of(failed), failed[:, 2:] / 2, width_px=1)
            return
        for rect, health in zip(rects[:, None], healths.tolist(), strict=True):
            colour = "warning" if health else "danger"
            if rect[0, 2:].max() < 14:
                ink.discs(centres_of(rect), 8, None, colour, 1.6)
            ink.boxes(grown(rect, 1), None, colour, self.radius_px * 0.7, 1.6, dashed=True)
            if not health:
                ink.crosses(centres_of(rect), np.clip(rect[0, 2:].min() * 0.4, 3.5, 26))
            elif rect[0, 2] > 34:
                badge = rect[0, 0] + rect[0, 2] - 30, rect[0, 1] - 8, 32, 13
                ink.boxes(badge, "warning", None, 4)
                ink.label([f"×{health:.2g}"], badge, 9, "on warning", bold=True)
