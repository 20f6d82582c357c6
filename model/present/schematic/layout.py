"""A finished layout: the largest type that its page has room for, and where everything then stands."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...core.arrays import Floats
from ...core.caching import cached_on_owner
from ...hardware.gpu import Gpu
from ...network.channels import element_channels
from ...network.cluster import Cluster
from ...network.parts import Element
from ..diagram.names import gpu_name
from ..diagram.scene import Look
from ..diagram.wires import Rect, bounds
from .draft import Draft, Subject
from .folding import hosts_in_full
from .sheet import Link, Page
from .tiers import lay_out

MIN_WIDTH_EM = 36
_PART_KINDS = ("part", "leaf", "spine", "core")
_SPARE_EM = 4.0
FRAME_KINDS = ("pod", "group", "unit", "tray", "fold", "lot")  # each may hold those after it


def _drafted(subject: Subject, page: Page, em: int) -> Draft:
    page = page._replace(width_px=max(page.width_px, MIN_WIDTH_EM * em))
    draft = Draft(subject, page, em)
    lay_out(draft, page.width_px)
    return draft


def _largest_fitting(subject: Subject, page: Page, em: int, spare_em: float = 0.0) -> Draft:
    """Type also shrinks, a little, so that siblings can stand side by side."""
    while True:
        draft = _drafted(subject, page, em)
        height, one_row_em = draft.bounds[3] + spare_em * em, int(em * page.width_px / draft.one_row_px)
        if max(0.75 * em, page.min_text_px) <= one_row_em < em:
            em = one_row_em
        elif (height > page.height_px or draft.is_cut_short) and em > page.min_text_px:
            step = 2 if height > 1.3 * page.height_px else 1
            em = max(em - step, page.min_text_px)
        else:
            return draft


@cached_on_owner(max_size=8)
def _usual_em(
    cluster: Cluster, page: Page, look: Look, unfolded: frozenset[int], has_shards: bool, has_traffic: bool
) -> int:
    """The type that suits the system when nothing differs. It leaves room for remarks, so few drops change it."""
    largest = max(min(page.max_text_px, int(page.width_px / MIN_WIDTH_EM)), page.min_text_px)
    if largest == page.min_text_px:
        return largest
    subject = Subject(cluster, look, hosts_in_full(cluster.wiring, (), unfolded), (), has_shards, has_traffic)
    return _largest_fitting(subject, page, largest, _SPARE_EM if has_shards else 0).em


def laid_out(subject: Subject, page: Page, unfolded: frozenset[int]) -> "Layout":
    """If the least type is still too tall for the page, the folds are made briefer."""
    em = _usual_em(subject.cluster, page, subject.look, unfolded, subject.has_shards, subject.has_traffic)
    draft = _largest_fitting(subject, page, em)
    if draft.bounds[3] > page.height_px and any(part.kind == "fold" for part in draft.parts):
        draft = _drafted(subject._replace(is_brief=True), page, draft.em)
    return Layout(draft)


class Layout:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        draft.parts.sort(
            key=lambda part: FRAME_KINDS.index(part.kind) if part.kind in FRAME_KINDS else len(FRAME_KINDS)
        )
        self.swatch_rects = np.vstack([np.empty((0, 4)), *draft.swatch_rects])
        self.in_full = np.flatnonzero(draft.is_in_full)
        self._divide_gpus()
        self._name_gpus()

    def _divide_gpus(self) -> None:
        """From the top: its name, its chips, its gauge and its memory. An instance of a split GPU has chips alone."""
        draft, em = self.draft, self.draft.em
        x, y, width, height = draft.device_rects[self.in_full].T
        is_whole = ~np.isin(draft.cluster.gpu_of[self.in_full], list(draft.cluster.splits))
        self.is_instance = ~is_whole
        margin = np.minimum(0.25 * em, 0.06 * width) * is_whole
        sizes_em = (1.45, 1.3, 0.3) if draft.subject.has_shards else (1.45, 0.0, 0.0)
        header, footer, gauge = (size * em * is_whole for size in sizes_em)
        below = footer + gauge + 0.2 * em * is_whole

        def band(top: Floats, size: Floats) -> Floats:
            return np.column_stack([x + margin, y + top, width - 2 * margin, size])

        self.full_chip_areas = band(header, height - header - below)
        self.gauges, self.footers = band(height - footer - gauge, gauge), band(height - footer, footer)
        self.chip_areas = draft.device_rects.copy()
        self.chip_areas[self.in_full] = self.full_chip_areas

    def _name_gpus(self) -> None:
        """Each by its number, over its chips; or, where there are none, over what it is."""
        draft, alike = self.draft, defaultdict[tuple[int, Gpu], list[int]](list)
        for gpu, rect in draft.gpus_in_full.items():
            alike[round(rect[2]), draft.wiring.unit(draft.wiring.unit_of_gpu[gpu]).gpu].append(gpu)
        for (_, product), gpus in alike.items():
            rects = [draft.gpus_in_full[gpu] for gpu in gpus]
            whole = [gpu for gpu in gpus if gpu not in draft.cluster.splits]
            areas = [] if draft.subject.has_shards else self.chip_areas[whole].tolist()
            products = draft.alike(areas, [gpu_name(product)[:2]] * len(areas), "muted", 0)
            if products or len(areas) < len(gpus):
                rects = [(x, y + 0.2 * draft.em, width, 1.2 * draft.em) for x, y, width, _ in rects]
            draft.labels += products
            draft.name_alike(rects, [(f"GPU {gpu}", f"{gpu}", f"…{gpu % 100:02}", f"…{gpu % 10}") for gpu in gpus])

    @cached_property
    def rect_of_part(self) -> dict[Element, Rect]:
        return {element: part.rect for part in self.draft.parts for element in part.elements}

    @cached_property
    def _links_of_element(self) -> dict[Element, list[Link]]:
        links = defaultdict(list)
        for link in self.draft.links:
            for element in link.elements:
                links[element].append(link)
        return dict(links)

    def cell_of(self, element: Element) -> Rect | None:
        """If it is a GPU that has a small cell to itself."""
        draft, (kind, index, owner) = self.draft, element
        if kind != "part" or index >= draft.wiring.unit(owner).gpus:
            return None
        gpu = int(draft.wiring.first_gpu[owner]) + index
        devices = draft.cluster.gpu_of == gpu if gpu in draft.cluster.splits else gpu
        return bounds(draft.device_rects[devices]) if draft.has_own_cell[gpu] else None

    def drawn_rect(self, element: Element) -> Rect | None:
        """Of the part, cell or point of a link that shows it; None if only a remark does."""
        if element.kind not in _PART_KINDS and (links := self._links_of_element.get(element)):
            runs = list(pairwise(links[0].points))
            (x0, y0), (x1, y1) = runs[len(runs) // 2 if links[0].technology == "nvlink" else -1]
            return (x0 + x1) / 2, (y0 + y1) / 2, 0, 0
        return self.cell_of(element) or self.rect_of_part.get(element)

    def element_rect(self, element: Element) -> Rect:
        draft, (kind, index, owner) = self.draft, element
        if rect := self.drawn_rect(element) or draft.remark_anchors.get(element):
            return rect
        if kind == "part" and index < draft.wiring.unit(owner).gpus:
            return bounds(draft.device_rects[draft.wiring.first_gpu[owner] + index])
        home = draft.home_of_remarks[draft.remarks_of_site[draft.sites.of(element)]]
        return next((part.rect for part in draft.parts if part.id == home), draft.bounds)

    @cached_property
    def segments(self) -> tuple[Floats, Floats]:
        """Of all the links, with the link that each belongs to."""
        rows = [(*a, *b, i) for i, link in enumerate(self.draft.links) for a, b in pairwise(link.points)]
        table = np.array(rows).reshape(-1, 5)
        return table[:, :4], table[:, 4]

    @cached_property
    def _pairs_of_link(self) -> list[set[int]]:
        wiring = self.draft.wiring
        return [
            {pair for element in link.elements for pair in (element_channels(wiring, element) // 2).tolist()}
            for link in self.draft.links
        ]

    def segments_of(self, elements: Iterable[Element], channels: Iterable[int]) -> Floats:
        chosen, pairs = set(elements), {int(channel) // 2 for channel in channels}
        numbers = [i for i, link in enumerate(self.draft.links) if not chosen.isdisjoint(link.elements)]
        numbers += [i for i, own in enumerate(self._pairs_of_link) if own & pairs] if pairs else []
        return self.segments[0][np.isin(self.segments[1], numbers)]

    @cached_property
    def obstacles(self) -> Floats:
        draft = self.draft
        kept = [each.rect for each in (*draft.labels, *draft.meters, *draft.holdings, *draft.remarks) if each.rect[3]]
        parts = [part.rect for part in draft.parts if part.kind not in FRAME_KINDS or part.kind in ("fold", "lot")]
        return np.array([*kept, *parts])
