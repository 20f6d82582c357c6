"""What one report puts into the room that a layout has kept for it: colours, rates, remarks and marks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.units import plural
from ..diagram.scene import Busiest, Scene
from ..diagram.wires import Rect, middle
from .differences import MOODS, Topic
from .draft import ICON_EM, Holdings, Meter
from .folding import runs_text
from .layout import Layout
from .remarks import listed
from .sheet import RIGHT, Label, Mark

EMPTY_BOX, EMPTY_GPU, ALARM = -2, -1, 99
_MIN_BYTES_PER_S = 1.0
_MAX_SIGNED_CELLS = 24
_CORNERS = ((1, 0), (0, 0), (1, 1), (0, 1))


class Filling:
    def __init__(self, layout: Layout, scene: Scene, topics: Sequence[Topic]) -> None:
        self._layout, self._draft, self._scene = layout, layout.draft, scene
        self.labels: list[Label] = []
        self.marks: list[Mark] = []
        self.is_over = np.zeros(len(scene.count_on), dtype=bool)
        self.is_over[scene.overflowing] = True
        self.is_alarmed = self.is_over.copy()
        self.is_alarmed[scene.stranded] = True
        self.patches, self.patch_colours = self._patches()
        self._label_gpus()
        for holdings in self._draft.holdings:
            self._tell_holdings(holdings)
        if self._draft.meters and scene.report.link_loads.of_job:
            self._read_meters(scene.report.link_loads.bytes_per_s(scene.look.traffic))
        self._remark(topics)
        self._mark(topics)

    def _patches(self) -> tuple[Floats, Ints]:
        """The swatches, with those of one colour that touch joined."""
        scene, swatch_of = self._scene, self._draft.swatch_of_device
        colours = np.full(len(self._layout.swatch_rects) + 1, EMPTY_BOX)  # the last is for what is drawn in full
        colours[swatch_of[self._draft.has_own_cell]] = EMPTY_GPU
        colours[swatch_of[scene.chips.device]] = scene.colour_of_chip
        colours[swatch_of[scene.placement]] = scene.colour_of_rank
        colours[swatch_of[self.is_alarmed]] = ALARM
        rects, colours = self._layout.swatch_rects, colours[:-1]
        touches = np.abs(rects[1:, :2] - rects[:-1, :2] - rects[:-1, 2:] * (1, 0)).sum(axis=1) < 1e-6
        starts = np.flatnonzero(np.append(True, ~touches | (colours[1:] != colours[:-1]))[: len(rects)])
        patches = rects[starts]
        patches[:, 2] = np.add.reduceat(rects[:, 2], starts) if len(starts) else 0
        return patches, colours[starts]

    def _label_gpus(self) -> None:
        """Each one's memory, in one form for all of a size; or that it holds nothing."""
        draft, scene, layout, cluster = self._draft, self._scene, self._layout, self._draft.cluster
        rows: dict[tuple[int, str], list[tuple[Rect, Sequence[str]]]] = defaultdict(list)
        places = zip(layout.in_full.tolist(), layout.full_chip_areas.tolist(), layout.footers.tolist(), strict=True)
        for device, area, footer in places:
            profiles = cluster.splits.get(int(cluster.gpu_of[device]))
            if scene.count_on[device] and footer[3]:
                rows[round(footer[2]), "danger" if self.is_over[device] else "muted"].append(
                    (footer, scene.memory_texts(device))
                )
            elif not scene.count_on[device] and profiles:
                name = profiles[cluster.instance_of[device]].name
                rows[round(area[2]), "text"].append((area, [name, name.partition(".")[0]]))
            elif not scene.count_on[device] and draft.subject.has_shards:
                self.labels += draft.alike([area], [["idle"]], "muted", 0)
        for (_, colour), alike in rows.items():
            self.labels += draft.alike([rect for rect, _ in alike], [forms for _, forms in alike], colour, 0)

    def _shard_phrases(self, ranks: Ints) -> list[str]:
        """What these ranks hold, as in "stages 1–2" and "replica 3"."""
        shards = self._scene.report.shards
        if not (shards and len(ranks)):
            return []
        if shards.prefill:
            decoding = int((ranks < shards.layout.ranks).sum())
            counts = {"decode": decoding, "prefill": len(ranks) - decoding}
            return [pool if count == len(ranks) else f"{count:,} {pool}" for pool, count in counts.items() if count]
        phrases = []
        for noun, size, of_rank in (
            ("stage", shards.layout.pp, shards.mesh.stage_of),
            ("replica", shards.layout.dp, shards.mesh.replica_of),
        ):
            if size > 1:
                held = np.flatnonzero(np.bincount(of_rank[ranks])) + 1
                runs, nouns = runs_text(held, 2), f"{noun}s" if len(held) > 1 else noun
                phrases.append(f"{nouns} {runs}" if runs else plural(len(held), noun))
        return phrases or [plural(len(ranks), "shard")]

    def _holdings_forms(self, devices: Ints) -> Iterator[list[str]]:
        """From the fullest to the briefest."""
        scene = self._scene
        is_here = np.zeros(len(scene.count_on), dtype=bool)
        is_here[devices] = True
        held = self._shard_phrases(np.flatnonzero(is_here[scene.placement]))
        jobs = np.flatnonzero(np.bincount(scene.chips.job[is_here[scene.chips.device]])) if scene.other_jobs else ()
        others = [name for job, name in scene.other_jobs.items() if job in jobs]
        idle, over = int((scene.count_on[devices] == 0).sum()), int(self.is_over[devices].sum())
        stranded = int(self.is_alarmed[devices].sum()) - over
        alarms = [f"{count:,} {words}" for count, words in ((over, "over memory"), (stranded, "cannot run")) if count]
        if idle == len(devices):
            yield ["idle"]
        idle_in_full, idle_in_brief = ([f"{plural(idle, 'GPU')} idle"], [f"{idle:,} idle"]) if idle else ([], [])
        others_in_brief = [plural(len(others), "other job")] if others else []
        yield [*alarms, *held, *others, *idle_in_full]
        yield [*alarms, *held[:1], *others_in_brief, *idle_in_brief]
        yield [*alarms, *held[:1], *others_in_brief]
        yield [*alarms, *held, *others_in_brief][:1]

    def _tell_holdings(self, holdings: Holdings) -> None:
        draft, (x, y, width, height) = self._draft, holdings.rect
        room, lines = round(height / draft.line_px), []
        for phrases in self._holdings_forms(holdings.devices):
            lines = draft.wrapped(listed(phrases, ";"), width)
            if len(lines) <= room:
                break
        colour = "danger" if self.is_alarmed[holdings.devices].any() else "text"
        for i, line in enumerate(lines[:room]):
            self.labels.append(draft.label(line, x, y + (i + 0.5) * draft.line_px, colour))

    def _readings(self, meter: Meter, rates: Floats) -> list[str]:
        """Of the channel that is busy for the greatest share of the time; from the fullest form to the briefest."""
        cluster = self._draft.cluster
        channel = int(meter.channels[(rates[meter.channels] * cluster.s_per_byte[meter.channels]).argmax()])
        carried, nominal = (float(each[channel]) / meter.pooled for each in (rates, cluster.nominal_bytes_per_s))
        share, alone = Busiest(meter.link_class, carried / max(nominal, 1), carried, nominal).texts
        busiest = f"busiest {meter.noun}"
        forms = [f"{busiest} carries {share}", f"{busiest}: {share}", f"{busiest}: {alone}", f"busiest: {alone}", alone]
        return forms if rates[channel] >= _MIN_BYTES_PER_S else ["no traffic"]

    def _read_meters(self, rates: Floats) -> None:
        draft, readings = self._draft, [(meter.rect, self._readings(meter, rates)) for meter in self._draft.meters]
        too_long = [sum(draft.width(form) > rect[2] for form in forms) for rect, forms in readings]
        shared = min(max(too_long), 2)  # all meters use one form, but only those that must use the two briefest
        for ((x, y, width, height), forms), skipped in zip(readings, too_long, strict=True):
            text = forms[min(max(skipped, shared), len(forms) - 1)]
            self.labels.append(draft.label(text, x + width, y + height / 2, "text" if forms[1:] else "muted", RIGHT))

    def _remark(self, topics: Sequence[Topic]) -> None:
        """During a drag there may be more to say than the layout has room for. The marks still show it."""
        draft = self._draft
        for slot, ((x, y, _, height), *_) in enumerate(draft.remarks):
            room, y = round(height / draft.line_px), y + draft.line_px / 2
            if not room:
                continue
            for remark, lines in draft.remarks_in(slot, topics):
                if len(lines) <= room:
                    self.marks.append(Mark(remark.kind, x + 0.5 * draft.em, y, 0.5 * draft.em))
                    for line in lines:
                        self.labels.append(draft.label(line, x + ICON_EM * draft.em, y, MOODS.get(remark.kind, "text")))
                        room, y = room - 1, y + draft.line_px

    def _mark(self, topics: Sequence[Topic]) -> None:
        """On a corner of each part that is drawn for itself, and on the middle of each such cell or link."""
        draft, em = self._draft, self._draft.em
        corners, middles = defaultdict[Rect, dict[str, None]](dict), dict[Rect, str]()
        for topic in (topic for topic in topics if topic.kind not in ("split", "kept", "note")):
            cells = draft.device_rects[topic.devices[draft.has_own_cell[topic.devices]]].tolist()
            if len(cells) > _MAX_SIGNED_CELLS or any(min(cell[2:]) < 0.8 * em for cell in cells):
                # Signs would hide the colours of so many cells, or of such small ones.
                self.marks += [Mark("dot", *middle(cell), min(0.24 * min(cell[2:]), 0.2 * em)) for cell in cells]
                cells = []
            for rect in cells:
                middles.setdefault(tuple(rect), topic.kind)
            for gpu in draft.cluster.gpu_of[topic.devices[draft.is_in_full[topic.devices]]].tolist():
                corners[draft.gpus_in_full[gpu]][topic.kind] = None
            for element in topic.elements:
                if element in self._layout.rect_of_part and not self._layout.cell_of(element):
                    corners[self._layout.rect_of_part[element]][topic.kind] = None
                elif rect := self._layout.drawn_rect(element):
                    middles.setdefault(rect, topic.kind)
        for rect, kind in middles.items():
            self.marks.append(
                Mark(kind, *middle(rect), min(0.5 * em, 0.5 * min(rect[2:]) + 0.5) if rect[2] else 0.5 * em)
            )
        for (x, y, width, height), kinds in corners.items():
            for kind, (across, down) in zip(kinds, _CORNERS, strict=False):
                shift = (0.4 - 0.8 * across) * em, (0.6 * down - 0.3) * em
                self.marks.append(Mark(kind, x + across * width + shift[0], y + down * height + shift[1], 0.5 * em))
