"""The key to a picture. It has an entry for each thing that the picture draws without saying what it is."""

from collections.abc import Iterator

import numpy as np

from ...model.engine.titles import CAUSE_TITLES
from ...model.network.unit import Unit
from ...model.present.diagram.chips import chip_meanings
from ...model.present.diagram.diagram import View
from ...model.present.diagram.link_classes import TECHNOLOGIES, LinkClass
from ...model.present.diagram.names import gpu_name, part_name, tier_label
from ...model.present.diagram.scene import CATEGORIES, JOB_COLOURS, Scene
from ...model.present.diagram.wires import NO_RAIL
from ...model.present.playback.collective import CollectivePlayback
from ...model.present.playback.playback import Playback
from ...model.present.playback.step import StepPlayback
from ...model.present.schematic.schematic import Schematic
from .cells import Bands, Cells, band_role
from .chips import chip_form, chip_role
from .devices import Devices
from .legend_drawing import Entry
from .lettering import shortened
from .painter import Marks, marks_of
from .theme import LINK_WIDTHS_PX

_MAX_KEYED_JOBS = 6
_MAX_NAME_LETTERS = 28
_MAX_KEYED_RAILS = 8
_TIER_LINKS = {"leaf": "leaf uplinks", "spine": "spine uplinks", "cable": "NIC", "board": "board links"}


def chip_entries(scene: Scene, form: int | None = None) -> list[Entry]:
    """The chips' colours, the words of a chip whose label has that form, and the other jobs."""
    entries = []
    if len(scene.placement):
        name = shortened(scene.report.name, _MAX_NAME_LETTERS)
        title = f"{name}: {scene.legend_title.lower()}" if scene.other_jobs else scene.legend_title
        swatches = tuple((name, "" if name == "…" else f"c{i}") for i, name in enumerate(scene.legend_categories))
        entries.append(
            Entry("ramp", title, "m", after="100%") if scene.uses_ramp else Entry("swatches", title, items=swatches)
        )
        if form is not None and (meanings := chip_meanings(scene.chip_texts(0), form)):
            entries.append(Entry("words", "", chip_role(scene, int(scene.colour_of_rank[0])), tuple(meanings)))
    others = list(scene.other_jobs.items())
    for number, name in others[:_MAX_KEYED_JOBS]:
        entries.append(
            Entry("job", f"J{number + 1}: {shortened(name, _MAX_NAME_LETTERS)}", f"job{number % JOB_COLOURS}")
        )
    if len(others) > _MAX_KEYED_JOBS:
        rest = f"J{_MAX_KEYED_JOBS + 1}…", f"{len(others) - _MAX_KEYED_JOBS} more jobs, by number"
        entries.append(Entry("words", "", "job0", items=(rest,)))
    return entries


def _up_to(count: int, swatches: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(swatches) if len(swatches) <= count else (*swatches[:count], ("…", ""))


def _link_entry(link_class: LinkClass, text: str | None = None, width_px: float | None = None) -> Entry:
    width_px = width_px or LINK_WIDTHS_PX[link_class.technology]
    brief = "" if text else link_class.label.removesuffix(" each way")
    return Entry("line", text or link_class.full_label, link_class.technology, width_px=width_px, brief=brief)


def _link_entries(marks: Marks) -> list[Entry]:
    """A class whose label is in the picture needs only the name of its technology here."""
    scene, lines, entries = marks.scene, marks.links.lines, []
    for each in sorted(lines.drawn_classes, key=lambda each: TECHNOLOGIES.index(each.technology)):
        is_told = each in marks.plates.classes or not scene.look.rates
        entry = _link_entry(each, each.name if is_told else None, marks.links.idle_width_px(each.technology))
        role, rails = marks.links.role_of(each), np.unique(lines.rail[lines.class_index == lines.classes.index(each)])
        if role != each.technology:  # all its links are busy
            entry = entry._replace(role=role, width_px=lines.width_px(each.technology))
        elif scene.shows_rails and rails[-1] != NO_RAIL:
            swatches = [(str(rail), f"rail{rail}") for rail in rails[rails != NO_RAIL].tolist()]
            entries.append(Entry("swatches", "Rail", items=_up_to(_MAX_KEYED_RAILS, swatches)))
            if NO_RAIL not in rails:
                entry = entry._replace(role="rail0")
        if entry.role == each.technology or not is_told:  # a technology's colour is keyed only if a line has it
            entries.append(entry)
    # A bare name is dropped where a full label of the same colour includes it.
    told = {(entry.role, entry.text.split(" × ")[-1].split(",")[0]) for entry in entries if entry.brief}
    return [entry for entry in entries if entry.brief or (entry.role, entry.text) not in told]


def _load_entries(marks: Marks) -> list[Entry]:
    scene, entries = marks.scene, []
    if marks.links.loads.any() or marks.gpus.shows_load:
        traffic = scene.look.traffic
        title = f"Link busy with {CAUSE_TITLES[traffic].lower()}" if traffic else "Link busy"
        entries.append(Entry("ramp", title, "r", after="100% of the time"))
    if marks.tags:
        entries.append(Entry("tag", "busiest of its kind, mean one way", "text", after="GB/s", brief="busiest, mean"))
    for each in marks.untagged:
        where = _TIER_LINKS.get(each.link_class.tier, each.link_class.name.split("b/s ")[-1])
        entries.append(Entry("tag", f"busiest {where}, mean", "text", after=each.texts[0], brief=where))
    return entries


def _alarm_entries(marks: Marks) -> list[Entry]:
    scene, gpus, healths = marks.scene, marks.gpus, marks.scene.faults.values()
    if isinstance(gpus, Cells):
        swatch = "ring" if gpus.has_rings else "hatch"
        is_drawn = {
            Entry("ring", "Shared GPU", "warning"): gpus.rings_shared,
            Entry(swatch, f"Over memory ({len(scene.overflowing):,})", "danger"): len(scene.overflowing) > 0,
            Entry(swatch, "Cannot run", "danger"): len(scene.stranded) > 0,
        }
    else:
        is_drawn = {
            Entry("box", "Over memory, in GiB" if gpus.has_amounts else "Over memory", "danger"): gpus.is_over.any(),
            Entry("hatch", "Cannot run", "danger"): np.isin(scene.stranded, gpus.frames.shown).any(),
        }
    faults = {Entry("failed", "Failed"): 0 in healths, Entry("dashed", "Slowed", "warning"): any(healths)}
    return [entry for entry, is_wanted in (is_drawn | faults).items() if is_wanted]


def _cell_entry(scene: Scene, cells: Cells, gpu_names: str) -> Entry:
    text = f"One {gpu_names}" if cells.are_apart else f"{gpu_names} GPUs"
    if not cells.has_idle:
        return Entry("cell", text, chip_role(scene, cells.colours[0]))
    return Entry("cell", f"{text}, idle" if len(scene.chips.device) else text, cells.idle_role)


def _band_entry(scene: Scene, bands: Bands) -> Entry:
    unit, link = bands.unit, bands.link_class
    text, brief = (link.full_label, link.label) if scene.look.rates else (link.name, link.name)
    if unit.boards:
        text = f"{part_name(unit, 'nvswitch').counted(unit.counts['nvswitch'])}: {text}"
    return Entry("box" if bands.fit else "line", text, band_role(bands.steps.min()), width_px=2.5, brief=brief)


def _gpu_entries(marks: Marks, units: list[Unit]) -> Iterator[Entry]:
    scene, gpus = marks.scene, marks.gpus
    names = " or ".join(dict.fromkeys(gpu_name(unit.gpu).full for unit in units))
    if isinstance(gpus, Cells):
        if units:
            yield _cell_entry(scene, gpus, names)
        yield from (_band_entry(scene, bands) for bands in gpus.bands)
        return
    if units and not (gpus.names_product or marks.hardware.captioned_gpus):
        yield Entry("gpu", names)
    if len(scene.placement) and scene.report.scenario.placement.pinned:
        yield Entry("pin", "Pinned")
    if scene.look.memory and gpus.is_used.any():
        yield Entry("gauge", "Memory used")


def _part_entries(marks: Marks) -> Iterator[Entry]:
    hardware, wiring = marks.hardware, marks.scene.diagram.cluster.wiring
    units = [wiring.kinds[kind] for kind, _ in hardware.owners_by_kind]
    yield from _gpu_entries(marks, units)
    for text, colour, is_speck in hardware.unnamed:
        yield Entry("speck" if is_speck else "box", text, colour)
    if tiers := [tier for tier in hardware.unnamed_tiers if tier not in marks.plates.tiers]:
        counts, products = zip(*(tier_label(wiring, tier).rsplit(", ", 1) for tier in tiers), strict=True)
        kind = "speck" if all(hardware.unnamed_tiers.values()) else "box"
        yield Entry(kind, f"{products[0]}: {', '.join(counts)}", "network")
    if hardware.has_domains:
        link = next((unit.gpu.link for unit in units if unit.gpu.link), None)
        yield Entry("dashed", f"{link.name.partition(' ')[0] if link else 'NVLink'} domain", "nvlink")


def _collective_entries(playback: CollectivePlayback) -> list[Entry]:
    names = playback.collective.devices.tolist() if playback.is_direct else range(1, playback.cells + 1)
    swatches = _up_to(CATEGORIES, [(str(name), f"c{i}") for i, name in enumerate(names)])
    entries = [Entry("swatches", "From GPU" if playback.is_direct else "Slice", items=swatches)]
    if playback.adds:
        entries.append(Entry("words", "", "c0", (("2", "GPUs' numbers added so far"), ("∑", "the whole sum"))))
    if playback.is_direct:
        entries.append(Entry("cell", "Upper cells are to be sent, and lower ones have been received", "c0"))
    return [*entries, Entry("dot", "On its way", "c0"), Entry("box", "Just arrived", "text")]


def legend_entries(scene: Scene, view: View, playback: Playback | None = None) -> list[Entry]:
    """The most needed first. During a playback the chips show that instead of their labels."""
    if isinstance(playback, CollectivePlayback):
        return _collective_entries(playback)
    marks = marks_of(scene, view)
    fit = marks.gpus.chip_form if isinstance(marks.gpus, Devices) else None
    chips = chip_entries(scene, fit.form if fit and not playback else None)
    if isinstance(playback, StepPlayback):
        passes = Entry("words", "", "c0", playback.pass_meanings)
        chips += [passes, Entry("gpu", "Waiting"), Entry("dot", "A micro-batch on its way", "text")]
    entries = *chips, *_alarm_entries(marks), *_load_entries(marks), *_link_entries(marks), *_part_entries(marks)
    return list(dict.fromkeys(entries))


def schematic_entries(schematic: Schematic, scale: float = 1.0) -> list[Entry]:
    """A schematic keys its own links and marks."""
    scene = schematic.scene
    devices = np.flatnonzero(schematic.is_in_full & (scene.count_on > 0))
    fit = chip_form(scene, *(scale * schematic.chip_areas[devices[0], 2:]).tolist()) if len(devices) else None
    entries = chip_entries(scene, fit.form if fit else None)
    if len(devices):
        entries.append(Entry("gauge", "Memory used"))
    if len(scene.overflowing):
        entries.append(Entry("box", "Over memory", "danger"))
    return entries
