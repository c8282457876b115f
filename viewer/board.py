"""The newest image of each plane of a server's scans. A scan only pins it here; a browser's wish has it encoded."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ismrmrd

from ..mrd.image_attributes import AGE_MS, numbers_in
from ..streams.watchers import Watcher
from .pictures import MAX_PANES, Encoded, Picture, Slot, sheet_title
from .source import Source, Wish

MAX_ENDED_SCANS = 3  # so that maps can be looked at after the next scan has begun
MOVING_S = 1.5  # since its last image, for a scan to keep the screen; the page calls any older image old
MAX_SHEETS = 1024  # of one scan; each browser is sent their list
MAX_BYTES = 512 << 20  # of all images here: the maps and contrasts of 128 slices of 256 x 256


@dataclass
class _Pinned:
    image: ismrmrd.Image
    slot: Slot
    serial: int
    time_s: float
    encoded: Encoded | None = None  # once, for all browsers


@dataclass
class _Scan:
    pipeline: str
    failed: bool = False
    ended_s: float | None = None
    newest: _Pinned | None = None
    sheets: dict[tuple[int, ...], dict[Slot, _Pinned]] = field(default_factory=dict)  # the oldest first, in both


class Board(Source, Watcher):
    def __init__(self, is_replay: bool = False, private: Iterable[str] = ()) -> None:
        super().__init__("replay" if is_replay else "live", private)
        self._scans: dict[int, _Scan] = {}
        self._serials = itertools.count(1)
        self._n_bytes = 0
        self._is_ready = False

    def ready(self) -> None:
        """The server has started, and scans may come."""
        with self._lock:
            self._is_ready, self.revision = True, self.revision + 1
        self._announce()

    def began(self, scan: int, pipeline: str) -> None:
        with self._lock:
            # One that ended without images leaves only its notices.
            for number, earlier in list(self._scans.items()):
                if earlier.ended_s is not None and not earlier.sheets:
                    self._drop(number)
            self._scans[scan], self.revision = _Scan(pipeline), self.revision + 1
        self._announce()

    def image(self, scan: int, image: ismrmrd.Image) -> None:
        if (slot := Slot.of_image(image)).role == "MASK":  # the maps show it
            return
        with self._lock:
            sheets = self._scans[scan].sheets
            if slot.sheet not in sheets:
                sheets[slot.sheet], self.revision = {}, self.revision + 1
                self._drop_ended(0 if self.mode == "replay" else MAX_ENDED_SCANS)
            sheet = sheets[slot.sheet]
            self._unpin(sheet, [slot])
            sheet[slot] = self._scans[scan].newest = _Pinned(image, slot, next(self._serials), self.clock())
            self._n_bytes += image.data.nbytes
            if not slot.is_still and len(sheet) > MAX_PANES:
                self._unpin(sheet, [next(iter(sheet))])
            is_cut = (self._n_bytes > MAX_BYTES or len(sheets) > MAX_SHEETS) and self._make_room(scan)
        if is_cut:
            self.notice(scan, "the page has no room for this scan's first slices; see them with `kostal view`")
        self._announce()

    def notice(self, scan: int, text: str) -> None:
        self._post(scan, "warning", text)

    def failed(self, scan: int, text: str) -> None:
        self._scans[scan].failed = True
        self._post(scan, "error", text)

    def ended(self, scan: int) -> None:
        with self._lock:
            self._scans[scan].ended_s, self.revision = self.clock(), self.revision + 1
        self._announce()

    def outcome(self) -> tuple[bool, bool]:
        """Whether the newest scan has images, and whether it failed."""
        scan = self._scans[max(self._scans)]
        return bool(scan.sheets), scan.failed

    def _unpin(self, sheet: dict[Slot, _Pinned], slots: Iterable[Slot]) -> None:
        self._n_bytes -= sum(sheet.pop(slot).image.data.nbytes for slot in slots if slot in sheet)

    def _drop(self, scan: int) -> None:
        for sheet in self._scans.pop(scan).sheets.values():
            self._unpin(sheet, list(sheet))
        self.revision += 1

    def _drop_ended(self, n_kept: int) -> None:
        ended = [number for number, scan in self._scans.items() if scan.ended_s is not None]
        for number in ended[: max(0, len(ended) - n_kept)]:
            self._drop(number)

    def _make_room(self, scan: int) -> bool:
        """Ended scans go first, then this one's oldest slices. Return whether any of those had to."""
        self._drop_ended(0)
        sheets, is_cut = self._scans[scan].sheets, False
        while len(sheets) > (1 if self._n_bytes > MAX_BYTES else MAX_SHEETS):
            sheet, is_cut = sheets.pop(next(iter(sheets))), True
            self._unpin(sheet, list(sheet))
        return is_cut

    def status(self) -> dict[str, Any]:
        return super().status() | {"ready": self._is_ready}

    def scans(self) -> list[dict[str, Any]]:
        return [
            {
                "id": number,
                "pipeline": scan.pipeline,
                "failed": scan.failed,
                "endedAt": scan.ended_s,
                "sheets": [{"key": key, "title": sheet_title(key), "still": bool(key)} for key in sorted(scan.sheets)],
            }
            for number, scan in self._scans.items()
        ]

    def favourite(self, shown: int) -> int:
        """A moving scan is never left. Failing that, the last to begin of the moving ones; or the last to send."""
        with self._lock:
            newest = {number: scan.newest for number, scan in self._scans.items() if scan.newest}
            running = [number for number in newest if self._scans[number].ended_s is None]
            last = max(self._scans, default=0)
        recent = self.clock() - MOVING_S
        if moving := [n for n in running if not newest[n].slot.is_still and newest[n].time_s > recent]:
            return shown if shown in moving else moving[-1]
        return max(newest, key=lambda number: newest[number].serial, default=last)

    def frames(self, wish: Wish, max_bytes: int) -> list[Encoded]:
        with self._lock:
            sheets = self._scans[wish.scan].sheets if wish.scan in self._scans else {}
            sheet = {} if wish.sheet is None else sheets.get(wish.sheet, {})
            unseen = [each for each in sheet.values() if each.serial > wish.n_seen]
        frames = []
        while unseen and max_bytes > 0:
            pinned = unseen.pop(0)
            pinned.encoded = pinned.encoded or self._described(pinned, wish.scan)
            frames.append(pinned.encoded)
            wish.n_seen, max_bytes = pinned.serial, max_bytes - len(pinned.encoded.codes)
        return frames

    def _described(self, pinned: _Pinned, scan: int) -> Encoded:
        description, codes = self._encoded(partial(Picture.of, pinned.image), scan)
        slot, age_ms = pinned.slot, numbers_in(pinned.image.meta, AGE_MS)
        description |= {"pane": slot.pane, "title": slot.title, "step": slot.set << 16 | slot.contrast}
        description |= {"serial": pinned.serial, "at": pinned.time_s, "ageMs": age_ms[0] if age_ms else None}
        return Encoded(description, codes)
