"""What a rehearsal showed, whether that is a pass, and what to change. All but texts comes from the images' meta."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...gadgets.chain.registry import SHIPPED, find_gadget
from ...mrd.image_attributes import AGE_MS, FOLDED_FRAMES, numbers_in
from ...mri.arrays import Array
from ..live.currency import LIGHTEN
from ..live.pace import OLD_S
from ..logs import printable
from ..read_ahead import STRAINED_S
from .run import Outcome, Reply

MIN_JUDGED_S = 2.0  # in less, a pipeline that is a little too slow does not fall visibly behind
LATE_START_S = 1.0  # until the first image, beyond which the operator would wonder
WIDTH = 110
_MAP_MISFIT = re.compile("the model does not fit")
_OF_PACE = re.compile("fell behind|arrive late|takes images too slowly")  # the report has its own figures for these
# Gadgetron's own errors, which do not say what to do.
_GADGETRON_REMEDIES = {
    "Error reading from file/stream": "Gadgetron may have no pipeline of that name: check -c, and run `kostal install`",
    "Failed to connect to service": "start `kostal serve` on that port, and wait until it listens",
}
_ANGLE_SOURCES = {"stored": "by the stored trajectory", "found": "found from the data and the header", "set": "as set"}


@dataclass
class Verdict:
    facts: list[tuple[str, str]] = field(default_factory=list)
    faults: list[tuple[str, str]] = field(default_factory=list)  # each with its remedy
    notes: list[str] = field(default_factory=list)
    praise: list[str] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        return not self.faults

    def lines(self) -> Iterator[str]:
        rows = [*self.facts, *(("note", note) for note in self.notes), ("", "")]
        for fault, remedy in self.faults:
            rows += [("FAIL", fault), *([("change", remedy)] if remedy else [])]
        for label, text in rows + [("PASS", ", and ".join(self.praise))] * self.passes:
            lines = textwrap.wrap(printable(text), WIDTH, initial_indent=f"{label:<10}", subsequent_indent=" " * 10)
            yield from lines or [""]


def judge(outcome: Outcome, where: str) -> Verdict:
    """`where` says what ran the pipeline."""
    verdict, replies = Verdict(), outcome.replies
    verdict.facts.append(("scan", f"{outcome.scan}; {outcome.duration_s:.1f} s"))
    for text in dict.fromkeys(outcome.errors):
        remedy = next((remedy for sign, remedy in _GADGETRON_REMEDIES.items() if sign in text), "")
        verdict.faults.append((f"the scan ended with an error: {text}", remedy))
    verdict.notes += [text for text in dict.fromkeys(outcome.warnings) if not _OF_PACE.search(text)]
    if not replies:
        if not outcome.errors:
            remedy = "`kostal info` says which pipelines can take the scan. Behind Gadgetron, see the logs"
            verdict.faults.append(("no image came back", remedy))
        return verdict
    names = [name for name in _texts(replies, "KOSTAL_Pipeline") if name != "unnamed"]
    providers = " and ".join(_texts(replies, "KOSTAL_Provider"))
    verdict.facts += [("pipeline", " ".join([*names, where])), ("provider", providers or "no network is named")]
    (_judge_wait if _needs_whole_scan(replies) else _judge_pace)(outcome, verdict)
    _tell_findings(replies, verdict)
    (_judge_maps if outcome.misfit_percent else _judge_fit)(outcome, verdict)
    return verdict


def _texts(replies: Sequence[Reply], key: str) -> list[str]:
    return list(dict.fromkeys(str(text) for reply in replies for text in np.ravel(reply.meta.get(key, []))))


def _numbers(replies: Sequence[Reply], key: str) -> Array:
    return np.array([number for reply in replies for number in numbers_in(reply.meta, key)[:1]])


def _last_quarter(values: Array) -> Array:
    return values[-max(1, len(values) // 4) :]


def _needs_whole_scan(replies: Sequence[Reply]) -> bool:
    settings = "".join(_texts(replies[-1:], "KOSTAL_Settings"))
    return any(f'"{name}":' in settings and find_gadget(name).whole_scan for name in SHIPPED)


def _judge_wait(outcome: Outcome, verdict: Verdict) -> None:
    wait_s = max(0, outcome.replies[-1].arrived_s - outcome.duration_s)
    verdict.facts.append(("images", f"{len(outcome.replies)}, the last of them {wait_s:.1f} s after the scan's end"))
    verdict.praise.append("its images follow the scan, with no pace to keep")


def _latency_s(reply: Reply) -> float:
    if reply.acquired_s is not None:
        return reply.arrived_s - reply.acquired_s
    return next((age_ms / 1000 for age_ms in numbers_in(reply.meta, AGE_MS)), np.nan)


def _judge_pace(outcome: Outcome, verdict: Verdict) -> None:
    replies = [reply for reply in outcome.replies if not np.isnan(_latency_s(reply))]
    if not replies:
        fault = "the images have none of the readouts' time stamps, so their age is unknown"
        if outcome.has_stamps:
            verdict.faults.append((fault, "have the gadget that makes them copy `acquisition_time_stamp`"))
        else:
            fault = "the time stamps cannot time a frame, so the scan passes for a replay, and may lag without warning"
            verdict.faults.append((fault, "set Chain.pace=live, or state the TR in the header"))
        return
    n_early, frame_s = _n_at_the_start(replies, outcome.duration_s), _frame_s(replies)
    judged, folded = replies[n_early:], _numbers(replies, FOLDED_FRAMES)
    latencies = np.array([_latency_s(reply) for reply in judged])
    n_folded = int(folded[-1] - _numbers(replies[:n_early], FOLDED_FRAMES).max(initial=0)) if len(folded) else 0
    median, high, most = 1000 * np.percentile(latencies, [50, 95, 100])
    rate = f", one every {1000 * frame_s:.1f} ms of each plane" if frame_s else ""
    verdict.facts += [
        ("images", f"{len(outcome.replies)}{rate}"),
        ("latency", f"median {median:.1f} ms, 95 % within {high:.1f} ms, at most {most:.1f} ms"),
        ("folded", f"{n_folded} frames" if len(folded) else "not stated"),
    ]
    if n_early or (replies[0].arrived_s > LATE_START_S and not n_folded):
        left_out = "; the figures leave that start out" * bool(n_early)
        verdict.notes.append(
            f"images began late, after {replies[0].arrived_s:.1f} s{left_out}. An <execute> node does that, and "
            "`kostal install --connect` avoids it. So does an angle step that is hard to find, unless "
            "Trajectory.angle_increment_deg is set"
        )
    last_s = max(reply.arrived_s - _latency_s(reply) for reply in replies)
    if outcome.duration_s - last_s > max(MIN_JUDGED_S / 2, 2 * frame_s) and not outcome.errors:
        verdict.faults.append((f"the images stopped {last_s:.1f} s into the scan", "see the server's log"))
    # A pipeline that keeps pace comes back to its shortest latency again and again.
    lost_s = _last_quarter(latencies).min() - latencies.min()
    if n_folded or latencies.max() > OLD_S:
        effects = [f"images were up to {most:.0f} ms old", *[f"{n_folded} frames were folded"] * bool(n_folded)]
        verdict.faults.append((f"it does not keep pace: {', and '.join(effects)}", _remedy(judged)))
    elif frame_s and lost_s > frame_s:
        fault = f"it does not keep pace: it lost {1000 * lost_s:.0f} ms by the end, so a longer scan would fold frames"
        verdict.faults.append((fault, _remedy(judged)))
    elif outcome.duration_s < MIN_JUDGED_S:
        verdict.notes.append(f"in under {MIN_JUDGED_S:g} s, wrong angles or a slightly slow pipeline may not show")
    verdict.praise.append("it keeps pace")


def _n_at_the_start(replies: Sequence[Reply], duration_s: float) -> int:
    """Of images before a pipeline that started late had caught up, if it did so early, and for good."""
    first = next((reply for reply in replies if _latency_s(reply) <= OLD_S), None)
    if first is None or (first is replies[0] and not any(numbers_in(first.meta, FOLDED_FRAMES))):
        return 0
    settled_s = first.arrived_s + STRAINED_S
    count = sum(reply.arrived_s <= settled_s for reply in replies)
    if first.arrived_s > duration_s / 2 or count == len(replies):
        return 0
    later = replies[count:]
    stays_current = len(set(_numbers(replies[count - 1 :], FOLDED_FRAMES))) <= 1
    return count if stays_current and max(map(_latency_s, later)) <= OLD_S else 0


def _frame_s(replies: Sequence[Reply]) -> float:
    """The usual time from one of a series' images to the next; 0 if there is none."""
    times = defaultdict(list)
    for reply in replies:
        times[reply.series].append(reply.arrived_s - _latency_s(reply))
    steps = np.concatenate([np.diff(each) for each in times.values()])
    return float(steps[steps <= 1.5 * np.median(steps)].mean()) if len(steps) and steps.min() >= 0 else 0


def _remedy(replies: Sequence[Reply]) -> str:
    """The age that the node states tells a slow pipeline from a slow way back."""
    ways_back_s = [_latency_s(reply) - age / 1000 for reply in replies for age in numbers_in(reply.meta, AGE_MS)[:1]]
    if ways_back_s and np.median(ways_back_s) > OLD_S / 2:
        return "the time is lost outside the pipeline: check the network, and the gadgets before and after its node"
    return f"{LIGHTEN}. The fastest pipelines are kostal_live and gridding"


def _tell_findings(replies: Sequence[Reply], verdict: Verdict) -> None:
    meta = replies[-1].meta
    if step := numbers_in(meta, "KOSTAL_AngleStepDeg"):
        source = _ANGLE_SOURCES.get(str(meta.get("KOSTAL_AngleSource")), "")
        verdict.facts.append(("angle", f"{step[0]:.3f} degrees from spoke to spoke, {source}"))
    samples, sigmas = numbers_in(meta, "KOSTAL_NoiseSamples"), numbers_in(meta, "KOSTAL_NoiseSigma")
    if samples and len(sigmas) == 2:
        text = f"whitened by {samples[0]:.0f} samples a channel, with sigma from {sigmas[0]:.3g} to {sigmas[1]:.3g}"
    elif samples:
        text = "none was used; noise readouts, or a noise scan before this one, give better images"
    else:
        text = "not stated"
    verdict.facts.append(("noise", text))


def _judge_fit(outcome: Outcome, verdict: Verdict) -> None:
    errors = _numbers(outcome.replies, "KOSTAL_PredictionError")
    n_misfits = _numbers(outcome.replies, "KOSTAL_Misfit").sum()
    if not len(errors):
        verdict.facts.append(("fit", "this pipeline does not check its images against their data"))
        return
    # Wrong angles pass for changes of plane at first, and the alarm takes longer still.
    settled = np.median(_last_quarter(errors))
    verdict.facts.append(("fit", f"prediction error {settled:.2f} toward the end; above 1 is a misfit"))
    # Right after a fold, sound spokes surprise the network too.
    folded = _numbers(outcome.replies, FOLDED_FRAMES)[-len(_last_quarter(errors)) - 1 :]
    if n_misfits or (settled > 1 and len(set(folded)) <= 1):
        count = max(n_misfits, (errors > 1).sum())
        remedy = (
            "check Trajectory.angle_increment_deg, wrap_deg and spoke_index, or the stored trajectory and "
            "Trajectory.units; then look for interference, and for planes that share one counter and geometry"
        )
        verdict.faults.append((f"{count:.0f} of {len(errors)} images do not fit their data", remedy))
        verdict.notes = [note for note in verdict.notes if not note.startswith("the spokes")]
    verdict.praise.append("the images fit their data")


def _judge_maps(outcome: Outcome, verdict: Verdict) -> None:
    if fitted := [percent for percent in outcome.misfit_percent if percent is not None]:
        verdict.facts.append(("fit", f"the model misses the signal by {max(fitted):.1f} % in the worst slice's median"))
    complaints = [note for note in verdict.notes if _MAP_MISFIT.match(note)]
    verdict.notes = [note for note in verdict.notes if note not in complaints]
    remedy = "check the pipeline's `sequence` and `times_ms` against the protocol"
    verdict.faults += [(text, remedy) for text in complaints or ["no slice has a map"] * (not fitted)]
    verdict.praise.append("the maps came with no warning of a misfit")
