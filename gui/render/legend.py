"""The key to a picture. It has an entry for each thing that the picture draws without saying what it is."""

import numpy as np

from ...model.engine.titles import CAUSE_TITLES
from ...model.present.diagram.chips import chip_meanings
from ...model.present.diagram.diagram import View
from ...model.present.diagram.link_classes import TECHNOLOGIES, LinkClass
from ...model.present.diagram.names import gpu_name, part_name, tier_label
from ...model.present.diagram.scene import CATEGORIES, JOB_COLOURS, Scene
from ...model.present.playback.collective import CollectivePlayback
from ...model.present.playback.playback import Playback
from ...model.present.playback.step import StepPlayback
from .cells import Cells, band_role
from .chips import chip_role
from .devices import Devices
from .legend_drawing import Entry
from .painter import Marks, marks_of
from .theme import LINK_WIDTHS_PX

_MAX_KEYED_JOBS = 6
_MAX_NAME_LETTERS = 28
_MAX_KEYED_RAILS = 8


def chip_entries(scene: Scene, form: int | None = None) -> list[Entry]:
    """The chips' colours, the words of a chip whose label has that form, and the other jobs."""
    entries = []
    if len(scene.placement):
        name = _brief(scene.report.name)
        title = f"{name}: {scene.legend_title.lower()}" if scene.other_jobs else scene.legend_title
        swatches = tuple((name, "" if name == "…" else f"c{i}") for i, name in enumerate(scene.legend_categories))
        entries.append(
            Entry("ramp", title, "m", after="100%") if scene.uses_ramp else Entry("swatches", title, items=swatches)
        )
        if form is not None and (meanings := chip_meanings(scene.chip_texts(0), form)):
            entries.append(Entry("words", "", chip_role(scene, int(scene.colour_of_rank[0])), tuple(meanings)))
    others = list(scene.other_jobs.items())
    for number, name in others[:_MAX_KEYED_JOBS]:
        entries.append(Entry("tag", _brief(name), f"job{number % JOB_COLOURS}", after=f"J{number + 1}"))
    if len(others) > _MAX_KEYED_JOBS:
        entries.append(
            Entry("words", "", items=(("J7…", f"{len(others) - _MAX_KEYED_JOBS} more jobs, by number"),), role="job0")
        )
    return entries


def _brief(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LETTERS else f"{name[: _MAX_NAME_LETTERS - 1]}…"


def link_entry(link_class: LinkClass, text: str | None = None, width_px: float | None = None) -> Entry:
    width_px = width_px or LINK_WIDTHS_PX[link_class.technology]
    brief = "" if text else link_class.label.removesuffix(" each way")
    return Entry("line", text or link_class.full_label, link_class.technology, width_px=width_px, brief=brief)


def _link_entries(marks: Marks) -> list[Entry]:
    """A class whose label is in the picture needs only the name of its technology here."""
    scene, lines, entries = marks.scene, marks.links.lines, []
    for each in sorted(lines.drawn_classes, key=lambda each: TECHNOLOGIES.index(each.technology)):
        is_told = each in marks.plates.classes or not scene.look.rates
        entry = link_entry(each, each.name if is_told else None, marks.links.idle_width_px(each.technology))
        if (role := marks.links.role_of(each)) != each.technology:
            entries += [entry._replace(role=role, width_px=lines.width_px(each.technology))] * (not is_told)
            continue
        rails = np.unique(lines.rail[lines.class_index == lines.classes.index(each)])
        if scene.shows_rails and rails[-1] >= 0:
            swatches = [(str(rail), f"rail{rail}") for rail in rails[rails >= 0].tolist()]
            more = [("…", "")] * (len(swatches) > _MAX_KEYED_RAILS)
            entries.append(Entry("swatches", "Rail", items=(*swatches[:_MAX_KEYED_RAILS], *more)))
            if rails[0] >= 0:  # no line has the network's own colour
                entries += [entry._replace(role="rail0")] * (not is_told)
                continue
        entries.append(entry)
    told = {(entry.role, entry.text.split(" × ")[-1].split(",")[0]) for entry in entries if entry.brief}
    return [entry for entry in entries if entry.brief or (entry.role, entry.text) not in told]


def _load_entries(marks: Marks) -> list[Entry]:
    scene, entries = marks.scene, []
    if marks.links.loads.any() or marks.gpus.shows_load:
        traffic = scene.look.traffic
        title = f"Link busy with {CAUSE_TITLES[traffic].lower()}" if traffic else "Link busy"
        entries.append(Entry("ramp", title, "r", after="100% of the time"))
    if marks.tags:
        entries.append(
            Entry(
                "tag",
                "busiest of its kind, mean one way",
                "text",
                after="GB/s",
                brief="busiest, mean",
            )
        )
    for each in marks.untagged:
        name = each.link_class.name.split("b/s ")[-1]
        where = {"leaf": "leaf uplinks", "spine": "spine uplinks", "cable": "NIC", "board": "board links"}.get(
            each.link_class.tier, name
        )
        entries.append(Entry("tag", f"busiest {where}, mean", "text", after=each.texts[0], brief=where))
    return entries


def _alarm_entries(marks: Marks) -> list[Entry]:
    scene, gpus, healths = marks.scene, marks.gpus, marks.scene.faults.values()
    if isinstance(gpus, Cells):
        swatch = "ring" if gpus.has_rings else "hatch"
        entries = [Entry("ring", "Shared GPU", "warning")] * gpus.rings_shared
        entries += [Entry(swatch, f"Over memory ({len(scene.overflowing):,})", "danger")] * bool(len(scene.overflowing))
        entries += [Entry(swatch, "Cannot run", "danger")] * bool(len(scene.stranded))
    else:
        entries = [Entry("box", "Over memory, in GiB" if gpus.has_amounts else "Over memory", "danger")] * bool(
            gpus.is_over.any()
        )
        entries += [Entry("hatch", "Cannot run", "danger")] * bool(np.isin(scene.stranded, gpus.frames.shown).any())
    entries += [Entry("failed", "Failed")] * (0 in healths)
    return entries + [Entry("dashed", "Slowed", "warning")] * any(healths)


def _part_entries(marks: Marks) -> list[Entry]:
    scene, gpus, hardware, entries = marks.scene, marks.gpus, marks.hardware, []
    wiring = scene.diagram.cluster.wiring
    units = [wiring.kinds[kind] for kind, _ in hardware.owners_by_kind]
    names = " or ".join(dict.fromkeys(gpu_name(unit.gpu).full for unit in units))
    if isinstance(gpus, Cells):
        if units:
            is_idle = gpus.has_idle and len(scene.chips.device)
            entries.append(
                Entry(
                    "cell",
                    (f"One {names}" if gpus.are_apart else f"{names} GPUs") + ", idle" * bool(is_idle),
                    gpus.idle_role if gpus.has_idle else chip_role(scene, gpus.colours[0]),
                )
            )
        for bands in gpus.bands:
            unit, each, role = bands.unit, bands.link_class, band_role(bands.steps.min())
            switches = f"{part_name(unit, 'nvswitch').counted(unit.counts['nvswitch'])}: " * bool(unit.boards)
            text = f"{switches}{each.full_label if scene.look.rates else each.name}"
            entries.append(
                Entry(
                    "box" if bands.fit else "line",
                    text,
                    role,
                    width_px=2.5,
                    brief=each.label if scene.look.rates else each.name,
                )
            )
    else:
        if units and not (gpus.names_product or hardware.captioned_gpus):
            entries.append(Entry("gpu", names))
        entries += [Entry("pin", "Pinned")] * bool(len(scene.placement) and scene.report.scenario.placement.pinned)
        entries += [Entry("gauge", "Memory used")] * bool(scene.look.memory and gpus.is_used.any())
    entries += [Entry("speck" if is_speck else "box", text, colour) for text, colour, is_speck in hardware.unnamed]
    tiers = [
        tier_label(wiring, tier).rsplit(", ", 1) for tier in hardware.unnamed_tiers if tier not in marks.plates.tiers
    ]
    if tiers:
        entries.append(
            Entry(
                "speck" if all(hardware.unnamed_tiers.values()) else "box",
                f"{tiers[0][1]}: {', '.join(count for count, _ in tiers)}",
                "network",
            )
        )
    if hardware.has_domains:
        link = next((unit.gpu.link for unit in units if unit.gpu.link), None)
        entries.append(Entry("dashed", f"{link.name.partition(' ')[0] if link else 'NVLink'} domain", "nvlink"))
    return entries


def _collective_entries(playback: CollectivePlayback) -> list[Entry]:
    names = playback.collective.devices.tolist() if playback.is_direct else range(1, playback.cells + 1)
    swatches = [(str(name), f"c{i}") for i, name in enumerate(names[:CATEGORIES])] + [("…", "")] * (
        len(names) > CATEGORIES
    )
    entries = [Entry("swatches", "From GPU" if playback.is_direct else "Slice", items=tuple(swatches))]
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
    chips = chip_entries(scene, fit[0] if fit and not playback else None)
    if isinstance(playback, StepPlayback):
        passes = Entry("words", "", "c0", playback.pass_meanings)
        chips += [passes, Entry("gpu", "Waiting"), Entry("dot", "A micro-batch on its way", "text")]
    entries = *chips, *_alarm_entries(marks), *_load_entries(marks), *_link_entries(marks), *_part_entries(marks)
    return list(dict.fromkeys(entries))
