// Whether a plane's picture is current, from its frames alone: no word from the server is needed to call it old.
const MIN_OLD_S = 0.5,
  MAX_OLD_S = 1.5; // between these, a picture is old once it has missed a turn
const LATE_S = 0.2; // on arrival; a hand that steers by an older image notices
const RECENT_S = 1; // figures are taken over so long, so that they can be read
const MIN_GAPS = 2; // and over so many, so that one pause does not pass for the pace

// When a frame's last spoke came, on the page's clock. Of a replay, only when it was sent is known.
export const bornAt = frame => frame.sentAt - (frame.ageMs ?? 0) / 1000;

const median = numbers => numbers.sort((a, b) => a - b)[(numbers.length - 1) >> 1];
const delayOf = frame => Math.max(0, frame.receivedAt - bornAt(frame));

// `delay` is the frames' age on arrival, and `oldAt` the time at which the newest becomes old.
export function freshnessOf({ times, frameAt }, time) {
  const last = times.length - 1,
    newest = frameAt(last);
  const first = Math.max(0, Math.min(last - MIN_GAPS, Kostal.latest(times, times[last] - RECENT_S) + 1));
  const gaps = times.slice(first + 1).map((each, i) => each - times[first + i]);
  const usual = median(times.slice(first).map((_, i) => delayOf(frameAt(first + i))));
  const delay = delayOf(newest) > LATE_S ? delayOf(newest) : usual;
  const oldAt = bornAt(newest) + Kostal.clamp(2 * (median(gaps) ?? 0), MIN_OLD_S, MAX_OLD_S);
  const state = time > oldAt ? "old" : newest.ageMs === null ? "replay" : delay > LATE_S ? "late" : "live";
  return { state, delay, oldAt, rate: times[last] > times[first] ? gaps.length / (times[last] - times[first]) : 0 };
}
