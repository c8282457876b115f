// The player as this page has it: it follows a scan until it is frozen, and fills the screen.
import { HISTORY_S } from "./history.js";

const { setText, latest, Pane } = Kostal;
const MAX_SLACK = 1.25; // of a pane's sides over its picture's: room to zoom into, with the directions still near
const TOGETHER_S = 0.005; // frames of several planes that came so close are one step

export class Deck extends Kostal.Player {
  mode = "following"; // or "frozen", "still" or "saved"
  wantedTime = 0; // saved frames may have yet to come
  still = false; // whether it shows maps and contrasts
  scan = 0;
  #offer = null;
  #alone = null;
  #arrangement = "";

  constructor(parent) {
    super(parent, { linked: false, wholePage: true });
    this.keys.set("l", () => this.toggle());
    this.playButton.title = "Key: L";
    const main = () =>
      this.mode === "following" ? this.freeze() : this.mode === "frozen" ? this.thaw() : this.toggle();
    this.freezeButton = this.addButton(null, "Freeze", " ", main);
    this.freezeButton.className = "freeze";
    this.transport.prepend(this.freezeButton);
    this.slider.addEventListener("pointerdown", () => this.freeze());
    for (let number = 1; number <= 9; number++)
      this.keys.set(`${number}`, () => this.#showAlone(this.panes[number - 1]));
    new ResizeObserver(() => this.#arrange(true)).observe(this.grid);
  }

  // A frozen deck keeps what it has, and takes these when it thaws.
  present(offer) {
    this.#offer = offer;
    if (this.mode === "frozen") return;
    const { movies, mode, still, scan, isRepeat } = offer;
    if (mode !== this.mode || still !== this.still) {
      this.pause();
      this.wantedTime = 0;
    }
    // A ruler would lie on other anatomy. A replay only goes through its one scan again.
    if (scan !== this.scan && !isRepeat) this.shapes = [];
    Object.assign(this, { still, scan });
    this.#setMode(mode);
    this.setMovies(movies);
    for (const pane of this.panes) pane.title.onclick ??= () => this.#showAlone(pane);
    this.seek(mode === "following" ? Math.max(...movies.map(movie => movie.times.at(-1))) : this.wantedTime);
  }

  #setMode(mode) {
    if (this.element.dataset.mode === mode) return;
    this.element.dataset.mode = this.mode = mode;
    setText(this.freezeButton, mode === "frozen" ? "Unfreeze" : "Freeze");
  }

  // The times to step through. Planes that take turns each have their own, and one may have stopped long ago.
  get steps() {
    if (this.mode !== "following") return this.times;
    const times = this.movies.flatMap(movie => movie.times).sort((a, b) => a - b);
    return times.filter((time, i) => times.at(-1) - time <= HISTORY_S && !(times[i + 1] - time < TOGETHER_S));
  }

  freeze() {
    if (this.mode !== "following" || !this.movies.length) return;
    this.times = this.steps;
    this.#setMode("frozen");
    this.seek(this.time);
    this.tell("mode");
  }

  thaw() {
    if (this.mode !== "frozen") return;
    this.pause();
    this.#setMode("following");
    this.present(this.#offer);
    this.tell("mode");
  }

  step(frames) {
    this.freeze();
    this.goTo(latest(this.times, this.wantedTime) + frames);
  }

  goTo(index) {
    this.freeze();
    super.goTo(index);
  }

  play() {
    this.freeze();
    super.play();
  }

  // A plane that stopped long ago keeps its last picture, and does not lengthen the loop.
  get span() {
    return [this.times[0], super.span[1]];
  }

  advance(seconds) {
    if (this.wantedTime === this.time) super.advance(seconds);
  }

  // The pictures stay as they are until every pane has its frame.
  seek(time) {
    this.wantedTime = time;
    const isThere = ({ times, frameAt }) => time < times[0] || frameAt(latest(times, time));
    if (!this.movies.every(isThere)) return this.tell("lacking");
    super.seek(time);
    this.#arrange();
  }

  showPosition() {
    if (this.mode === "following") {
      if (this.slider.max !== "1" || this.slider.value !== "1") Object.assign(this.slider, { max: 1, value: 1 });
      return setText(this.position, "");
    }
    super.showPosition();
    const count = `${this.index + 1} of ${this.times.length}`;
    if (this.still) setText(this.position, count);
    else if (this.mode === "frozen")
      setText(this.position, `${count} · −${Math.max(0, this.times.at(-1) - this.time).toFixed(2)} s`);
  }

  #showAlone(pane) {
    this.#alone = pane === this.#alone ? null : pane;
    this.#arrange();
  }

  // The number of columns that gives the largest pictures.
  #arrange(resized = false) {
    const shown = this.panes.includes(this.#alone) ? [this.#alone] : this.panes,
      frames = shown.flatMap(pane => pane.frame ?? []);
    const aspects = frames.map(frame => Pane.extent(frame)).map(([width, height]) => width / height);
    const arrangement = String([shown.map(pane => pane.movie.key), aspects]);
    if (!frames.length || (arrangement === this.#arrangement && !resized)) return;
    if (frames.length === shown.length) this.#arrangement = arrangement;
    this.panes.forEach(pane => (pane.element.hidden = !shown.includes(pane)));
    const em = parseFloat(getComputedStyle(this.grid).fontSize),
      aspect = Math.max(...aspects);
    const [bar, caption] = [frames.some(frame => frame.colours) ? 5 * em : em, 3 * em];
    const layouts = shown.map((_, i) => {
      const columns = i + 1,
        rows = Math.ceil(shown.length / columns);
      const height = Math.min(
        (this.grid.clientWidth / columns - bar) / aspect,
        this.grid.clientHeight / rows - caption,
      );
      return { columns, rows, height };
    });
    const { columns, rows, height } = layouts.reduce((best, layout) => (layout.height > best.height ? layout : best));
    Object.assign(this.grid.style, {
      gridTemplateColumns: `repeat(${columns}, minmax(0, ${MAX_SLACK * height * aspect + bar}px))`,
      gridTemplateRows: `repeat(${rows}, minmax(0, ${MAX_SLACK * height + caption}px))`,
    });
  }
}
