// Joins the parts of the page: replies come in by the link, and go through a history or a library to the deck.
import { Choice } from "./choice.js";
import { saveClip } from "./clip.js";
import { now } from "./clock.js";
import { Deck } from "./deck.js";
import { drawFindings } from "./findings.js";
import { History } from "./history.js";
import { Library } from "./library.js";
import { Link } from "./link.js";
import { showNotices } from "./notices.js";
import { showStates } from "./states.js";
import { putOffVeil } from "./veil.js";

const REFRESH_MS = 200; // of the states, while no image comes
const FIGURES_MS = 500; // any faster could not be read

const deck = new Deck(document.querySelector("main")),
  library = new Library();
const choice = new Choice(deck, () => {
  deck.thaw();
  choose();
  link.send();
});
const link = new Link(wish, receive),
  page = { deck, link, status: null, scan: null };
let history = null,
  favourite = 0,
  shown = "";

const nameOf = (scan, sheet) => `${page.status.run} ${scan} ${sheet}`;
const chosen = () => nameOf(choice.scan?.id, choice.sheet?.key);

// A hidden tab asks for no images, and so costs the scan nothing.
function wish() {
  const frames = page.status?.mode === "saved" ? library.missing(deck.movies, deck.wantedTime) : [];
  return { scan: choice.scan?.id ?? 0, sheet: document.hidden ? null : (choice.sheet?.key ?? null), frames };
}

function present(movies, mode) {
  const isRepeat = page.status.mode === "replay";
  deck.present({ movies, mode, still: Boolean(choice.sheet?.still), scan: choice.scan?.id, isRepeat });
  if (shown === chosen()) return;
  [shown, page.scan] = [chosen(), choice.scan];
  if (mode === "saved" && !deck.still) deck.play();
  showNotices(page);
}

// A scan's pictures, and the words about them, stay until the next one's have come.
function choose() {
  choice.update(page.status, favourite);
  page.scan = page.status.scans.find(({ id }) => shown.startsWith(nameOf(id, ""))) ?? page.scan;
  if (shown === chosen()) return;
  if (page.status.mode === "saved") present(library.movies(choice.sheet), "saved");
  else if (!choice.sheet) present([], "following");
}

function receive(reply) {
  const { status, frames } = reply,
    before = page.status ?? status;
  [page.status, favourite] = [status ?? before, reply.favourite];
  const isOtherFile = before.mode === "saved" && page.status.run !== before.run;
  if (page.status.edition !== before.edition || page.status.mode !== before.mode || isOtherFile) location.reload();
  choose();
  if (status) showNotices(page);
  if (before.mode === "saved") {
    frames.forEach(frame => library.add(frame));
    deck.seek(deck.wantedTime);
  } else if (frames.length && nameOf(reply.scan, reply.sheet) === chosen()) {
    if (shown !== chosen()) history = new History(choice.sheet.still);
    frames.forEach(frame => history.add(Object.assign(frame, { sentAt: link.local(frame.at), receivedAt: now() })));
    present(history.movies(), history.still ? "still" : "following");
    deck.panes.forEach(pane => pane.flush()); // drawn only at the next refresh, they would miss it
  }
  refresh();
}

let request = 0,
  figuresDue = true;
// With the next pictures, so that words and pictures change together.
function refresh() {
  request ||= requestAnimationFrame(() => {
    request = 0;
    putOffVeil(showStates(page, figuresDue) - now());
    figuresDue = false;
  });
}

setInterval(refresh, REFRESH_MS);
setInterval(() => (figuresDue = true), FIGURES_MS);
// Only a page on localhost or HTTPS may keep the screen on.
const keepAwake = () => navigator.wakeLock?.request().catch(() => {});
keepAwake();
document.addEventListener("visibilitychange", () => {
  // A hidden tab's title would go out of date.
  if (document.hidden) document.title = "kostal";
  else keepAwake();
  link.send();
  refresh();
});
deck.addEventListener("mode", refresh);
deck.addEventListener("lacking", () => link.send());

const more = Kostal.element("div", "kp-tools", deck.bar),
  help = document.getElementById("help");
const devices = deck.addButton(more, "Devices", "d", () => {
  devices.ariaPressed = devices.ariaPressed !== "true";
  deck.redraw();
});
devices.ariaPressed = true;
deck.overlay = (context, pane) => drawFindings(context, pane, devices.ariaPressed === "true");

const save = deck.addButton(more, "Save", "s", async () => {
  if (save.disabled || !deck.panes.some(pane => pane.frame)) return;
  Object.assign(save, { disabled: true, textContent: "Saving…" });
  const label = await saveClip(deck).then(
    () => "Save",
    () => "Not saved",
  );
  Object.assign(save, { disabled: false, textContent: label });
});
if (document.fullscreenEnabled) {
  const toggle = () =>
    document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
  deck.addButton(more, "Full screen", "f", toggle);
}
deck.addButton(more, "?", "?", () => help.showModal()).ariaLabel = "Help";
