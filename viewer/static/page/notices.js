// Warnings and errors: the newest above the pictures until they are dismissed, and all of them in a list.
const { element } = Kostal;
const MAX_SHOWN = 2; // the pictures need the room

const [strip, button, log] = ["notices", "messages", "log"].map(id => document.getElementById(id));
const dismissed = new Map();
button.onclick = () => log.showModal();

function line(parent, tag, { kind, scan, text, at }, link, withScan) {
  const row = element(tag, `notice ${kind}`, parent),
    time = new Date(Date.now() - 1000 * link.secondsSince(at));
  element("strong", "", row, kind === "error" ? "Error" : "Warning");
  element("span", "", row, text);
  element("small", "", row, `${withScan ? `Scan ${scan} · ` : ""}${time.toLocaleTimeString([], { hour12: false })}`);
  return row;
}

// Above the pictures go those of the scan on the screen and of any later or running one, errors first.
export function showNotices(page) {
  const { status, scan, link } = page;
  // Of warnings that differ only in their numbers, the newest stands for all.
  const kindOf = notice => `${status.run} ${notice.kind} ${notice.text.replace(/[\d.]+/g, "")}`;
  const isRunning = id => status.scans.some(each => each.id === id && each.endedAt === null);
  const notices = status.notices.toReversed(),
    isError = notice => notice.kind === "error";
  const current = notices
    .filter(notice => status.mode !== "live" || !scan || notice.scan >= scan.id || isRunning(notice.scan))
    .filter((notice, i, all) => all.findIndex(other => kindOf(other) === kindOf(notice)) === i)
    .filter(notice => !(notice.id <= dismissed.get(kindOf(notice))));
  strip.replaceChildren();
  for (const notice of current.sort((one, other) => isError(other) - isError(one)).slice(0, MAX_SHOWN)) {
    const row = line(strip, "p", notice, link, status.mode === "live" && notice.scan !== scan?.id);
    const dismiss = Object.assign(element("button", "", row, "×"), { type: "button", ariaLabel: "Dismiss" });
    dismiss.onclick = () => {
      dismissed.set(kindOf(notice), status.mode === "replay" ? Infinity : notice.id); // a replay would bring it again
      showNotices(page);
    };
  }
  log.querySelector("ol").replaceChildren();
  notices.forEach(notice => line(log.querySelector("ol"), "li", notice, link, status.mode === "live"));
  Object.assign(button, { hidden: !notices.length, textContent: `Messages (${notices.length})` });
}
