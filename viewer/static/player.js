// Movies side by side, in step and at their own pace, with the tools of an image viewer.
//
// `kostal.viewer.assets.player_script()` is the files of player/ and this one as one classic script, which a page may
// inline together with `player_style()`. It loads nothing. `kostal.formats.player.pack_movie` packs a movie, and
// `script_json` there makes a list of them safe inside the page.
//
//   const player = await Kostal.Player.create(element, packedMovies, { tools: ["window", "pan", "line", "disc"] });
//
// Options
//   tools      Of "window", "pan", "zoom", "line" (a ruler), "disc" and "point". The first is chosen at the start.
//   linked     true: the panes, which then need one matrix, share zoom, probe and shapes. Those with the same unit and
//              colours share changes of window too.
//   autoplay   true, unless the reader prefers less motion. A player rests while it is out of sight.
//   wholePage  false: keys, the wheel and fingers act only once the player has been clicked or has the focus.
//
// Time
//   play(), pause(), toggle(), seek(seconds), `time` and `playing`.
//   goTo(index), step(frames), `index` and `times` count the frames of the longest movie.
//   Each pane shows its movie's latest frame whose time has come, and black before the first.
//
// Events, on the player: player.addEventListener("frame", ({ detail }) => ...)
//   frame      { index, time }: a pane has gone on to another frame.
//   shape      { shape, pane }: the user has drawn one. There is one "point" at most.
//   clear      The user has removed the shapes.
//
// Shapes
//   `shapes` can be read and assigned: { kind: "line", from, to }, { kind: "disc", from, radius } or
//   { kind: "point", from }, each perhaps with a `name`. Points are [x, y] in pixels, whose centres are whole numbers.
//
// Drawing
//   player.overlay = (context, pane) => { ... } draws over each picture, in CSS pixels; call redraw() after a change.
//   `pane.index` is the frame's number, `pane.frame` the frame, and `player.panes` has the panes in the movies' order.
//   pane.toScreen([x, y]) places a point, and pane.label(name, text, x, y) writes there.
//   Kostal.stroke(context, colour, width, () => { context.moveTo(...) ... }) draws a line that shows on any tissue.
//   Kostal.valueAt(frame, x, y) and Kostal.discValues(frame, [x, y], radius) read values; player.movies[m].frameAt(i)
//   gives any frame. The CSS variable --kp-pane is a pane's least width.
//
// A packed movie is JSON
//   title, times (s), width, height; window [centre, width]; unit; pixelMm [x, y] or null;
//   directions { left, right, top, bottom } or null; colours, base64 of 256 x RGB, or null for grey;
//   offset, slope and codes. A value is offset + slope * (code - 1), and code 0 has none. Each 16-bit code is taken
//   less the one before. Then all low bytes and all high bytes are deflated, and written as base64.
(() => {
  const TOOLS = {
    window: ["Window", "w"],
    pan: ["Pan", "p"],
    zoom: ["Zoom", "z"],
    line: ["Ruler", "r"],
    disc: ["Region", "o"],
    point: ["Point", "t"],
  };
  const SPEEDS = { 1: "1 ×", 0.5: "½ ×", 0.25: "¼ ×" };
  const MAX_TICK_S = 0.25; // a longer wait for the browser was a hidden tab, in which the movie rests
  const { element, setText } = Kostal;

  // The last of the ordered `times` that is not after `time`, or -1.
  const latest = (Kostal.latest = (times, time) => {
    let low = 0,
      high = times.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (times[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  });

  Kostal.Player = class extends EventTarget {
    movies = [];
    panes = [];
    times = [];
    time = 0;
    index = -1;
    playing = false;
    overlay = null;
    keys = new Map();
    #view;
    #wholePage;
    #inSight = true;
    #request = 0;
    #toolButtons = new Map();

    static async create(parent, packedMovies, { autoplay = true, ...options } = {}) {
      const movies = await Promise.all(packedMovies.map(Kostal.unpack)),
        player = new this(parent, options);
      player.setMovies(movies);
      player.seek(Math.max(...movies.map(movie => movie.times[0])));
      if (autoplay && !matchMedia("(prefers-reduced-motion: reduce)").matches) player.play();
      return player;
    }

    constructor(parent, { tools = ["window", "pan", "zoom", "line", "disc"], linked = true, wholePage = false } = {}) {
      super();
      [this.#view, this.#wholePage] = [linked ? new Kostal.View() : null, wholePage];
      this.element = Object.assign(element("div", `kp${wholePage ? " kp-whole" : ""}`, parent), { tabIndex: -1 });
      this.grid = element("div", "kp-panes", this.element);
      this.bar = element("div", "kp-bar", this.element);
      this.#addTransport();
      this.#addTools(tools);
      (wholePage ? document : this.element).addEventListener("keydown", event => this.#press(event));
      new IntersectionObserver(entries => {
        this.#inSight = entries.at(-1).isIntersecting;
        this.#run();
      }).observe(this.element);
    }

    // `key` is a KeyboardEvent's.
    addButton(parent, label, key, act) {
      const button = Object.assign(element("button", "", parent, label), { type: "button", onclick: act });
      button.title = `Key: ${key === " " ? "Space" : key.replace(/^.$/, letter => letter.toUpperCase())}`;
      // A clicked button leaves the focus to the player, so that the space bar never presses it again.
      button.onmousedown = event => {
        event.preventDefault();
        if (!this.element.contains(document.activeElement)) this.element.focus({ preventScroll: true });
      };
      this.keys.set(key, act);
      return button;
    }

    #addTransport() {
      const group = (this.transport = element("div", "kp-transport", this.bar));
      this.playButton = this.addButton(group, "Play", " ", () => this.toggle());
      this.playButton.className = "kp-play";
      this.addButton(group, "‹", "ArrowLeft", () => this.step(-1)).ariaLabel = "Previous frame";
      this.addButton(group, "›", "ArrowRight", () => this.step(1)).ariaLabel = "Next frame";
      this.slider = Object.assign(element("input", "", group), { type: "range", min: 0, ariaLabel: "Frame" });
      this.slider.oninput = () => this.goTo(this.slider.valueAsNumber);
      this.position = Object.assign(element("output", "kp-position", group), { ariaLive: "off" });
      this.speed = Object.assign(element("select", "", group), { ariaLabel: "Speed" });
      this.speed.append(...Object.entries(SPEEDS).map(([value, label]) => new Option(label, value)));
    }

    #addTools(tools) {
      const group = (this.tools = element("div", "kp-tools", this.bar));
      for (const tool of tools) {
        this.#toolButtons.set(
          tool,
          this.addButton(group, ...TOOLS[tool], () => this.choose(tool)),
        );
      }
      this.choose(tools[0]);
      this.addButton(group, "Clear", "Delete", () => {
        this.shapes = [];
        this.tell("clear");
      });
      this.keys.set("Backspace", this.keys.get("Delete"));
      this.addButton(group, "Reset", "0", () => this.panes.forEach(pane => pane.view.reset()));
    }

    #press(event) {
      const { target, key } = event;
      const pressesControl = target.closest("button, a, summary") && (key === " " || key === "Enter");
      if (event.ctrlKey || event.metaKey || event.altKey || pressesControl || target.closest("select, dialog")) return;
      // Keys go to the pane that has the focus, or else to each view.
      const shown = this.panes.filter(pane => pane.frame && pane.scale),
        focused = shown.filter(pane => pane.canvas === target);
      const panes = focused.length ? focused : [...new Map(shown.toReversed().map(pane => [pane.view, pane])).values()];
      const act = this.keys.get(key.length > 1 ? key : key.toLowerCase());
      if (panes.filter(pane => Kostal.pressKey(pane, event)).length) event.preventDefault();
      else if (act) {
        event.preventDefault();
        if (!event.repeat || key.startsWith("Arrow")) act();
      }
    }

    get engaged() {
      return this.#wholePage || this.element.contains(document.activeElement);
    }

    get shapes() {
      return [...new Set(this.panes.map(pane => pane.view))].flatMap(view => view.shapes);
    }

    set shapes(shapes) {
      for (const { view } of this.panes) Object.assign(view, { shapes: [...shapes], draft: null }).changed();
    }

    choose(tool) {
      this.element.dataset.tool = this.tool = tool;
      this.#toolButtons.forEach((button, name) => (button.ariaPressed = name === tool));
    }

    tell(type, detail) {
      this.dispatchEvent(new CustomEvent(type, { detail }));
    }

    redraw() {
      this.panes.forEach(pane => pane.redraw());
    }

    // A movie is { title, times, frameAt(index) }. One with the `key` of an earlier one takes over its pane.
    setMovies(movies) {
      const earlier = new Map(this.panes.map(pane => [pane.movie.key ?? pane.movie, pane]));
      const panes = movies.map(movie => {
        const pane = earlier.get(movie.key ?? movie) ?? new Kostal.Pane(this, this.#view ?? new Kostal.View());
        if (!pane.movie) Kostal.followPointers(pane);
        pane.movie = movie;
        setText(pane.title, (pane.canvas.ariaLabel = movie.title));
        return pane;
      });
      this.panes.filter(pane => !panes.includes(pane)).forEach(pane => pane.remove());
      if (panes.some((pane, i) => pane.element !== this.grid.children[i])) {
        this.grid.append(...panes.map(pane => pane.element));
      }
      Object.assign(this, { movies, panes });
      this.times = movies.reduce((longest, { times }) => (times.length > longest.length ? times : longest), []);
      this.element.classList.toggle("kp-still", this.times.length < 2);
    }

    seek(time) {
      const before = this.panes.map(pane => [pane.index, pane.frame]);
      [this.time, this.index] = [time, latest(this.times, time)];
      for (const pane of this.panes) {
        pane.index = latest(pane.movie.times, time);
        pane.show(pane.index < 0 ? null : pane.movie.frameAt(pane.index));
      }
      this.showPosition();
      if (this.panes.some(({ index, frame }, i) => index !== before[i][0] || frame !== before[i][1])) {
        this.tell("frame", { index: this.index, time });
      }
    }

    showPosition() {
      Object.assign(this.slider, { max: this.times.length - 1, value: this.index });
      setText(this.position, `${this.index + 1} of ${this.times.length} · ${this.time.toFixed(2)} s`);
    }

    goTo(index) {
      this.pause();
      if (this.times.length) this.seek(this.times[Kostal.clamp(index, 0, this.times.length - 1)]);
    }

    step(frames) {
      this.goTo(this.index + frames);
    }

    play() {
      this.playing = this.times.length > 1;
      this.#run();
    }

    pause() {
      this.playing = false;
      this.#run();
    }

    toggle() {
      if (this.playing) this.pause();
      else this.play();
    }

    // When the movies start, and when their last frame has had its turn.
    get span() {
      const [first, last] = [0, -1].map(end => this.movies.map(movie => movie.times.at(end)));
      const usual = (this.times.at(-1) - this.times[0]) / Math.max(1, this.times.length - 1);
      return [Math.min(...first), Math.max(...last) + usual];
    }

    // Moves on by `seconds`, and starts again at the end.
    advance(seconds) {
      const [start, end] = this.span,
        time = this.time + seconds;
      this.seek(time < end ? time : start + ((time - start) % (end - start) || 0));
    }

    #run() {
      cancelAnimationFrame(this.#request);
      setText(this.playButton, this.playing ? "Pause" : "Play");
      let before;
      const tick = now => {
        this.#request = requestAnimationFrame(tick);
        this.advance(Math.min((now - (before ?? now)) / 1000, MAX_TICK_S) * this.speed.value);
        this.panes.forEach(pane => pane.flush());
        before = now;
      };
      if (this.playing && this.#inSight) this.#request = requestAnimationFrame(tick);
    }
  };
})();
