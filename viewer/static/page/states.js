// The page's one word on what is shown, and each pane's caption and banner.
import { duration, now } from "./clock.js";
import { bornAt, freshnessOf } from "./freshness.js";

const { element, setText } = Kostal;
const WORDS = {
  connecting: "Connecting",
  disconnected: "No connection",
  starting: "Starting",
  waiting: "Waiting",
  live: "Live",
  late: "Late",
  old: "Not live",
  replay: "Replay",
  frozen: "Frozen",
  ended: "Ended",
  failed: "Failed",
  maps: "Maps",
  saved: "Saved",
};
const BANNERS = { late: "Late", old: "Old", disconnected: "Old", frozen: "Frozen", ended: "Ended", failed: "Stopped" };
const [word, detail] = ["state", "detail"].map(id => document.getElementById(id));

function setState(target, state) {
  if (target.dataset.state !== state) target.dataset.state = state;
}

const FLOWING = ["live", "late", "replay"];
const ago = seconds => `${duration(Math.max(1, Math.round(seconds))).replace(".0", "")} ago`;

function judgeSaved({ still, times, movies }) {
  const isPaced = still || times.length < 2 || movies.some(movie => movie.timed);
  return ["saved", isPaced ? "Images from a file" : "Images from a file, which does not give their pace"];
}

function judgeRunning({ status, deck }, planes) {
  const some = state => planes.some(plane => plane.state === state);
  if (!deck.movies.length) return ["waiting", "A scan has begun, and has no images yet"];
  if (deck.still) return ["maps", "The scan is still being reconstructed"];
  if (planes.every(plane => plane.state === "old")) {
    return [
      "old",
      `The newest image is ${duration(now() - Math.max(...deck.panes.map(pane => bornAt(pane.frame))))} old`,
    ];
  }
  if (some("late")) return ["late", "Images arrive late"];
  if (status.mode === "replay") return ["replay", "A recorded scan, reconstructed at its own pace"];
  if (some("replay")) return ["replay", "The data do not come at a scanner's pace"];
  if (deck.panes.some(pane => pane.frame.misfit)) return ["live", "The images do not fit the data"];
  return ["live", some("old") ? "Not every plane is current" : ""];
}

// The state of the whole page, and a sentence on it. `planes` has the freshness of each pane that follows a scan.
function judge(page, planes) {
  const { link, status, scan, deck } = page;
  if (link.refusal) return ["disconnected", `${link.refusal}; close one of them`];
  if (link.heardAt === null) return ["connecting", "Looking for the server"];
  if (!link.connected) return ["disconnected", `The server last answered ${ago(now() - link.heardAt)}`];
  if (status.mode === "saved") return judgeSaved(deck);
  if (deck.mode === "frozen") {
    const whose = status.mode === "live" && deck.scan !== scan?.id ? `of scan ${deck.scan}, and ` : "";
    return ["frozen", `These pictures are ${whose}not live`];
  }
  if (!status.ready) return ["starting", "Loading the networks; the first start takes a minute"];
  if (!scan) return ["waiting", "Ready for a scan"];
  if (scan.failed) return ["failed", "The scan stopped with an error"];
  // A replay starts again at once.
  if (scan.endedAt === null || (status.mode === "replay" && planes.some(plane => plane.state !== "old")))
    return judgeRunning(page, planes);
  const next = status.scans.some(({ id, endedAt }) => id > scan.id && endedAt === null)
    ? ", and another has begun"
    : "";
  return [deck.still ? "maps" : "ended", `The scan ended ${ago(link.secondsSince(scan.endedAt))}${next}`];
}

function stateOfPane({ deck, status }, pageState, plane) {
  if (deck.mode !== "following") return deck.mode === "frozen" ? "frozen" : "still";
  if (!FLOWING.includes(pageState)) return pageState;
  return plane.state === "live" && status.mode === "replay" ? "replay" : plane.state;
}

function describe(pane, state, plane, figuresDue) {
  const { frame, movie } = pane,
    isFlowing = FLOWING.includes(state);
  pane.figures ??= element("span", "figures", pane.caption);
  pane.banner ??= element("strong", "banner", pane.screen);
  pane.element.classList.toggle("misfit", Boolean(frame?.misfit));
  if (isFlowing && !figuresDue && state === pane.element.dataset.state) return;
  const age = frame && state !== "still" ? duration(isFlowing ? plane.delay : now() - bornAt(frame)) : "";
  const rate = isFlowing
    ? plane.rate
    : movie.timed && !pane.player.still && (movie.times.length - 1) / movie.times.at(-1);
  const figures = [
    rate && `${Number(rate.toPrecision(2))} fps`,
    age && !(isFlowing && frame.ageMs === null) && `age ${age}`,
    typeof frame?.error === "number" &&
      `fit error ${frame.error.toFixed(frame.error < 1 ? 2 : frame.error < 10 ? 1 : 0)}`,
  ];
  setText(pane.figures, figures.filter(Boolean).join("   "));
  setText(pane.banner, state in BANNERS ? [BANNERS[state], age].filter(Boolean).join(" · ") : "");
  setState(pane.element, state);
}

// Returns the time until which that will hold, if nothing more arrives.
export function showStates(page, figuresDue) {
  const { deck } = page,
    planes = deck.mode === "following" ? deck.movies.map(movie => freshnessOf(movie, now())) : [];
  const [state, sentence] = judge(page, planes);
  setState(document.body, state);
  setText(word, WORDS[state]);
  setText(detail, sentence);
  if (!deck.panes.length) deck.grid.dataset.empty = sentence;
  if (!document.title.startsWith(WORDS[state])) document.title = `${WORDS[state]} · kostal`;
  deck.panes.forEach((pane, i) => describe(pane, stateOfPane(page, state, planes[i]), planes[i], figuresDue));
  return FLOWING.includes(state)
    ? Math.min(...planes.filter(plane => plane.state !== "old").map(plane => plane.oldAt))
    : Infinity;
}
