"""The frames, trays, switches and host parts in a view, with their names. None of it depends on a job."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...model.core.arrays import Floats, Ints
from ...model.core.caching import cached_on_owner
from ...model.core.units import plural
from ...model.present.diagram.chips import Forms
from ...model.present.diagram.diagram import Diagram, View
from ...model.present.diagram.drawing import Drawing, Panel, layer_of_part
from ...model.present.diagram.names import Name, part_name, switch_name
from ...model.present.diagram.wires import NETWORK, bounds, overlapping
from .geometry import centres_of
from .ink import CENTRE, LEFT, Ink, by_key
from .lettering import MIN_TEXT_PX, fitting, fitting_all, on_one_line, text_width
from .words import Word, paint_words, stacked

# The outline of each kind of part is the colour of the links that it serves, and its fill a pale form of that.
PART_COLOURS = {"nvswitch": "nvlink", "cpu": "socket", "pcie": "pcie", "nic": "network"}
_PANEL_STYLES = {
    "domain": (None, "nvlink"),
    "tray": ("tray", None),
    "shelf": ("tray", None),
    "backplane": ("pale nvlink", "nvlink"),
    "network": ("pale network", "network"),
    "heading": (None, None),
}
_MIN_PART_PX, _MIN_SWITCH_PX = 2.5, 5
_MIN_DOMAIN_SCALE = 0.3  # below it, the outline would run into what it holds
_MAX_TYPE_PX = 17


class Boxes(NamedTuple):
    rects: Floats
    fill: str | None
    outline: str | None
    radius_px: float
    dashed: bool = False


class Unnamed(NamedTuple):
    """A kind of part that the picture draws without saying what it is, so that the legend must."""

    text: str
    colour: str
    is_speck: bool


def _part_forms(name: Name, number: int) -> Forms:
    """Only the first says what the product is, unless that is the noun itself."""
    numbered = f"{name.noun.replace('PCIe switch', 'PCIe')} {number}"
    if name.full == name.noun:
        return (f"{name.noun} {number}",), (numbered,), (numbered.replace("NVSwitch", "Switch"),), (str(number),)
    return (name.full.removesuffix(f" {name.noun}"), numbered), (numbered,), (str(number),)


def speck_style(role: str, rect: Floats | None = None) -> tuple[str, str | None]:
    """The fill and the outline."""
    return (role, None) if rect is not None and rect[2:].min() < 3 else (f"pale {role}", f"soft {role}")


def _is_speck(rect: Floats) -> bool:
    """Too small for a label: it is drawn more quietly."""
    return bool(rect[2:].min() < MIN_TEXT_PX + 1)


class Hardware:
    def __init__(self, diagram: Diagram, view: View, shows_rails: bool) -> None:
        self._diagram, self._view = diagram, view
        self._hall, self._wiring = diagram.hall, diagram.cluster.wiring
        self._level = level = diagram.level(view)
        self._shows_rails = shows_rails and level.tells_rails
        self._radius_px = min(7 * view.scale, 12)
        self.backdrop: list[Boxes] = []
        self.parts: list[Boxes] = []
        self.words: list[Word] = []  # inside parts
        self.captions: list[Word] = []
        self.unnamed: list[Unnamed] = []
        self.unnamed_tiers: dict[str, bool] = {}  # with whether its switches are specks
        self.captioned_gpus = True  # whether every unit's caption names its GPUs
        self.has_domains = False
        self.has_blank_switches = False
        kinds = self._wiring.kind_of_unit[level.units]
        self.owners_by_kind = [(kind, level.units[kinds == kind]) for kind in np.unique(kinds).tolist()]
        self._add_regions()
        if level.is_far:
            self.captioned_gpus = False
        else:
            frames = view.rects_px(self._hall.unit_rects[level.units])
            self.backdrop.append(Boxes(frames, "unit", "edge", 1.5 * self._radius_px))
            for kind, owners in self.owners_by_kind:
                drawing = self._hall.drawings[kind]
                self._add_panels(drawing, owners)
                self._add_captions(drawing, owners, self._add_parts(drawing, owners))
        if NETWORK in diagram.layers:
            self._add_switches()

    def copies(self, rects: Floats | Sequence, owners: Ints) -> Floats:
        """Those of every owner in turn, in pixels."""
        copies = np.tile(np.asarray(rects, dtype=float).reshape(-1, 4), (len(owners), 1, 1))
        copies[:, :, :2] += self._hall.unit_rects[owners, None, :2]
        return self._view.rects_px(copies).reshape(-1, 4)

    def _in_view(self, rects: Floats) -> Ints:
        return overlapping(rects, (0, 0, self._view.width_px, self._view.height_px))

    def _add_regions(self) -> None:
        view, wiring = self._view, self._wiring
        blocks = [region for region in self._hall.regions if region.kind == "block"]
        rects = view.rects_px(np.array([block.rect for block in blocks]).reshape(-1, 4))
        shown = self._in_view(rects)
        self.backdrop.append(Boxes(rects[shown], "region", "edge", max(self._radius_px, 4)))
        if not self._level.is_far:
            racks = [region.rect for region in self._hall.regions if region.kind == "rack"]
            racks_px = view.rects_px(np.array(racks).reshape(-1, 4))
            self.backdrop.append(Boxes(racks_px[self._in_view(racks_px)], "tray", None, self._radius_px))
        if not len(shown):
            return
        labels = []
        for block in blocks:
            machines = {wiring.kinds[kind].machine.name for kind in set(wiring.kind_of_unit[block.units].tolist())}
            gpus = plural(len(wiring.gpus_in(block.units)), "GPU")
            units = f"{len(block.units)} × {machines.pop()}, " if len(machines) == 1 else ""
            short = block.title.replace("Scalable unit", "SU").replace("Leaf group", "Group")
            forms = f"{block.title}: {units}{gpus}", f"{short}: {units}{gpus}", f"{short}: {gpus}", short
            labels.append(on_one_line(forms))
        height = self._hall.caption_height * view.scale
        if fit := fitting_all(tuple(labels), int(rects[0, 2] - 10), int(height + 1), int(np.clip(height * 0.5, 9, 15))):
            for i, (x, y, _, tall) in zip(shown.tolist(), rects[shown].tolist(), strict=True):
                self.captions.append(
                    Word(labels[i][fit.form][0], x + 6, y + tall - height / 2, fit.size_px, "text", LEFT)
                )

    def _add_panels(self, drawing: Drawing, owners: Ints) -> None:
        for role, (fill, outline) in _PANEL_STYLES.items():
            panels = [panel for panel in drawing.panels if panel.role == role]
            rects = self.copies([panel.rect for panel in panels], owners)
            if not len(shown := self._in_view(rects)) or (role == "domain" and self._view.scale < _MIN_DOMAIN_SCALE):
                continue
            self.has_domains |= role == "domain"
            if fill or outline:
                self.backdrop.append(Boxes(rects[shown], fill, outline, 0.7 * self._radius_px, role == "domain"))
            if role == "backplane" and self._level.is_fine:
                continue
            self._label_panels(panels, owners, shown, role)

    def _label_panels(self, panels: list[Panel], owners: Ints, shown: Ints, role: str) -> None:
        """Trays are all labelled in the same form. A backplane's label reads upward."""
        areas = self.copies([panel.handle if panel.gpus else panel.rect for panel in panels], owners)
        size_px, reads_upward = int(np.clip(16 * self._view.scale, 9, 14)), role == "backplane"
        trays = tuple((panel.labels,) for panel in panels if panel.gpus)
        for i in shown.tolist():
            panel, (x, y, width, height) = panels[i % len(panels)], areas[i].tolist()
            if not panel.labels:
                continue
            along, across = (height, width) if reads_upward else (width, height)
            labels = trays if panel.gpus else (on_one_line(panel.labels),)
            if fit := fitting_all(labels, int(along), int(across + 0.5), size_px):
                align, x = (LEFT, x + 8) if role == "network" else (CENTRE, x + width / 2)
                text = panel.labels[fit.form]
                self.captions.append(Word(text, x, y + height / 2, fit.size_px, "muted", align, False, reads_upward))

    def _add_parts(self, drawing: Drawing, owners: Ints) -> list[str]:
        """Returns the kinds that are drawn without their product's name."""
        unit, unnamed = drawing.unit, []
        for kind, colour in PART_COLOURS.items():
            parts = unit.parts(kind)
            is_shown = layer_of_part(kind) in self._diagram.layers and (kind == "nvswitch" or self._level.shows_hosts)
            if not (parts and is_shown) or drawing.rects[parts[0], 3] * self._view.scale < _MIN_PART_PX:
                continue
            rects = self.copies(drawing.rects[parts.start : parts.stop], owners)
            if not len(shown := self._in_view(rects)):
                continue
            numbers, name = shown % len(parts), part_name(unit, kind)
            self._add_boxes(rects[shown], colour, numbers % unit.rails if kind == "nic" else None)
            if unit.hosts > 1 and kind != "nvswitch":  # a tray has room for one line, and its numbers mean little
                labels = [
                    on_one_line((f"{name.noun} {n}: {name.full}", name.full, name.short)) for n in range(len(parts))
                ]
                is_named = self._label(labels, rects, shown, numbers) in (0, 1)
            else:
                form = self._label([_part_forms(name, n) for n in range(len(parts))], rects, shown, numbers)
                is_named = form in ((0, 1) if name.full == name.noun else (0,))
                self.has_blank_switches |= kind == "nvswitch" and form is None
            if not is_named:
                unnamed.append(kind)
        return unnamed

    def _add_boxes(self, rects: Floats, colour: str, rails: Ints | None) -> None:
        batches = [(colour, rects)]
        if rails is not None and self._shows_rails:
            batches = [(f"rail{rail}", batch) for rail, batch in by_key(rails, rects)]
        is_speck = _is_speck(rects[0])
        for role, batch in batches:
            radius_px = min(0.6 * self._radius_px + 1, rects[0, 3] / 4)
            self.parts.append(
                Boxes(batch, *speck_style(role, rects[0]), radius_px)
                if is_speck
                else Boxes(batch, f"pale {role}", role, radius_px)
            )

    def _label(self, labels: Sequence[Forms], rects: Floats, shown: Ints, numbers: Ints) -> int | None:
        """All in the fullest form, and the largest size, that suits the last and longest. Returns which form."""
        width, height = rects[:, 2:].min(axis=0).tolist()
        size_px = int(np.clip(height * 0.42, 9, _MAX_TYPE_PX))
        fit = fitting(labels[-1], int(width - 3), int(height), size_px)
        if fit is None:
            return None
        has_two_lines = len(labels[-1][fit.form]) > 1
        size_px = min(fit.size_px, max(int(height * 0.36), MIN_TEXT_PX)) if has_two_lines else fit.size_px
        for number, (x, y) in zip(numbers.tolist(), centres_of(rects[shown]).tolist(), strict=True):
            self.words += stacked(labels[number][fit.form], x, y, size_px, ("text", "muted"))
        return fit.form

    def _add_captions(self, drawing: Drawing, owners: Ints, unnamed: list[str]) -> None:
        """A unit's title, and then the names that its parts have no room for. Any left over go to the legend."""
        unit, rects = drawing.unit, self.copies(drawing.caption, owners)
        titles = [self._diagram.unit_title(owner) for owner in owners.tolist()]
        counted = {kind: part_name(unit, kind).counted(unit.counts[kind]) for kind in ("gpu", "nic", *unnamed)}
        listed = [text for kind, text in counted.items() if kind in ("gpu", *unnamed)]
        longest = max([*titles, self._diagram.unit_title(self._wiring.units - 1)], key=len)
        tails = [f"{unit.machine.name}: {', '.join(listed[:count])}" for count in range(len(listed), 0, -1)]
        tails += [unit.machine.name, ""]
        width, height = rects[0, 2:].tolist()
        size_px = int(np.clip(17 * self._view.scale, 8, 15))
        indent = text_width(longest, size_px, True) + 0.7 * size_px
        told = 0
        if fitting(((longest,),), int(width), int(height + 1), size_px, True) == (0, size_px):
            form = next(i for i, tail in enumerate(tails) if not tail or indent + text_width(tail, size_px) <= width)
            told = max(len(listed) - form, 0)
            for title, (x, y) in zip(titles, rects[:, :2].tolist(), strict=True):
                self.captions.append(Word(title, x, y + height / 2, size_px, "text", LEFT, bold=True))
                if tails[form]:
                    self.captions.append(Word(tails[form], x + indent, y + height / 2, size_px, "muted", LEFT))
        self.captioned_gpus &= told > 0
        for kind in unnamed:
            if counted[kind] not in listed[:told]:
                is_speck = _is_speck(drawing.rects[unit.parts(kind)[0]] * self._view.scale)
                self.unnamed.append(Unnamed(part_name(unit, kind).full, PART_COLOURS[kind], is_speck))

    def _add_switches(self) -> None:
        fabric = self._wiring.fabric
        for tier, world_rects in self._hall.switch_rects.items():
            rects = self._view.rects_px(world_rects)
            if not len(shown := self._in_view(rects)):
                continue
            if rects[0, 2] < _MIN_SWITCH_PX and np.ptp(rects[:, 1]) == 0:  # too many to tell apart: one bar
                self._add_boxes(np.array([bounds(rects)]), "network", None)
            else:
                self._add_boxes(
                    rects[shown], "network", shown // fabric.planes % fabric.rails if tier == "leaf" else None
                )
            name = switch_name(self._wiring, tier)
            labels = {n: _part_forms(name, n) for n in (*shown.tolist(), len(rects) - 1)}
            form = self._label([labels.get(n, ()) for n in range(len(rects))], rects, shown, shown)
            self.has_blank_switches |= form is None
            if form != 0:
                self.unnamed_tiers[tier] = _is_speck(rects[0])

    def paint_backdrop(self, ink: Ink) -> None:
        for rects, fill, outline, radius_px, dashed in self.backdrop:
            ink.boxes(rects, fill, outline, radius_px, dashed=dashed)

    def paint_parts(self, ink: Ink) -> None:
        for rects, fill, outline, radius_px, _ in self.parts:
            ink.boxes(rects, fill, outline, radius_px)
        paint_words(ink, self.words)


@cached_on_owner(max_size=2)
def hardware_in(diagram: Diagram, view: View, shows_rails: bool) -> Hardware:
    return Hardware(diagram, view, shows_rails)
