// Which scan is on the screen, and which of its sheets. One scan at a time: two might be of two patients.
const { element } = Kostal;

export class Choice {
  scan = null;
  sheet = null;
  #status = { scans: [] };
  #picked = null; // by the user, until another scan has images
  #sheetPicked = false;
  #newest = 0;
  #tabs = document.getElementById("scans");

  // `picked()` is called when the user has chosen.
  constructor(deck, picked) {
    this.picked = picked;
    this.list = Object.assign(element("select", "sheets"), { ariaLabel: "Slice", hidden: true });
    this.list.onchange = () => {
      this.#pickSheet(this.list.selectedIndex);
      this.list.blur();
    };
    deck.bar.prepend(this.list);
    deck.keys.set("ArrowUp", () => this.#pickSheet(this.list.selectedIndex - 1));
    deck.keys.set("ArrowDown", () => this.#pickSheet(this.list.selectedIndex + 1));
    new ResizeObserver(() => this.#revealTab()).observe(this.#tabs); // a longer word beside them takes their room
  }

  // `favourite` is the number of the scan that the server would show.
  update(status, favourite) {
    const before = this.#status,
      { scans } = (this.#status = status),
      newest = scans.findLast(scan => scan.sheets.length)?.id;
    if (status.run !== before.run) [this.scan, this.#picked, this.#newest] = [null, null, 0];
    if (newest > this.#newest) [this.#picked, this.#newest] = [null, newest];
    const scan = scans.find(({ id }) => id === this.#picked) ?? scans.find(({ id }) => id === favourite) ?? null;
    if (!scan || scan.id !== this.scan?.id) this.#sheetPicked = false;
    const kept = this.#sheetPicked && scan.sheets.find(({ key }) => String(key) === String(this.sheet.key));
    const usual = scan?.sheets.find(sheet => !sheet.still) ?? scan?.sheets[scan.sheets.length >> 1] ?? null;
    const isChanged = status !== before || scan !== this.scan || (kept || usual) !== this.sheet;
    [this.scan, this.sheet] = [scan, kept || usual];
    if (isChanged) this.#show();
  }

  #pickSheet(index) {
    if (!this.scan?.sheets[index]) return;
    [this.sheet, this.#sheetPicked, this.list.selectedIndex] = [this.scan.sheets[index], true, index];
    this.picked();
  }

  #show() {
    const { scans, mode } = this.#status,
      sheets = this.scan?.sheets ?? [];
    if (String(sheets.map(sheet => sheet.title)) !== String([...this.list.options].map(option => option.text))) {
      this.list.replaceChildren(...sheets.map(sheet => new Option(sheet.title)));
    }
    Object.assign(this.list, { hidden: sheets.length < 2, selectedIndex: sheets.indexOf(this.sheet) });
    this.#tabs.replaceChildren();
    for (const scan of mode === "replay" ? scans.slice(-1) : mode === "live" || scans.length > 1 ? scans : []) {
      const pipeline = scan.pipeline !== "unnamed" && scan.pipeline; // Gadgetron does not pass the name on
      const name = [mode !== "replay" && `Scan ${scan.id}`, pipeline].filter(Boolean).join(" · ");
      const tab = element("button", scan.endedAt === null ? "running" : "", this.#tabs, name);
      Object.assign(tab, { type: "button", ariaPressed: scan === this.scan });
      tab.onclick = () => {
        this.#picked = scan.id;
        this.picked();
      };
    }
    this.#revealTab();
  }

  #revealTab() {
    this.#tabs.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}
