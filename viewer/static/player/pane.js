// One picture: a frame on a canvas at its true proportions, with labels over it.
(() => {
  const COLOUR_BAR_EM = 4.4;
  const { element } = Kostal;

  Kostal.Pane = class {
    movie = null;
    frame = null;
    index = -1;
    hovered = false;
    #labels = new Map();
    #unused = new Set();
    #request = 0;
    #coloured = [];
    #pixels = null;
    #picture = document.createElement("canvas");
    #observer = new ResizeObserver(() => this.resize());

    constructor(player, view) {
      Object.assign(this, { player, view });
      this.element = element("figure", "kp-pane");
      this.caption = element("figcaption", "", this.element);
      this.title = element("span", "kp-title", this.caption);
      this.screen = element("div", "kp-screen", this.element);
      this.canvas = Object.assign(element("canvas", "", this.screen), { tabIndex: 0, role: "img" });
      view.panes.add(this);
      this.#observer.observe(this.screen);
    }

    remove() {
      this.view.panes.delete(this);
      this.#observer.disconnect();
      this.element.remove();
    }

    // The frame's width and height, in mm if they are known.
    static extent(frame) {
      const [x, y] = frame.pixelMm ?? [1, 1];
      return [frame.width * x, frame.height * y];
    }

    show(frame) {
      if (frame === this.frame) return;
      if (frame) {
        this.element.style.setProperty("--kp-aspect", Kostal.Pane.extent(frame).join(" / "));
        this.element.style.setProperty("--kp-margin", `${frame.colours ? COLOUR_BAR_EM : 0}em`);
      }
      this.frame = frame;
      this.redraw();
    }

    redraw() {
      this.#request ||= requestAnimationFrame(() => this.draw());
    }

    // Draws now what would otherwise wait for the screen's next refresh.
    flush() {
      if (this.#request) this.draw();
    }

    // Pixels' centres have whole coordinates. The screen's are CSS pixels from the canvas's corner.
    toScreen(point) {
      return point.map((value, axis) => this.origin[axis] + value * this.scale[axis]);
    }

    toImage(point) {
      return point.map((value, axis) => (value - this.origin[axis]) / this.scale[axis]);
    }

    // Text for this drawing. `alongX` and `alongY` say which part of it lies at (x, y): 0 is its start, 1 its end.
    label(names, text, x, y, alongX = 0.5, alongY = 0.5) {
      if (!this.#labels.has(names)) {
        this.#labels.set(names, element("span", `kp-label ${names.replace(/\S+/g, "kp-$&")}`, this.screen));
      }
      const label = this.#labels.get(names),
        percent = part => `${(100 * part).toFixed(2)}%`;
      this.#unused.delete(names);
      Kostal.setText(label, text);
      // In per cent, so that labels stay in place when a printer scales the canvas.
      Object.assign(label.style, {
        left: percent(x / this.fullWidth),
        top: percent(y / this.height),
        transform: `translate(${percent(-alongX)}, ${percent(-alongY)})`,
      });
    }

    resize() {
      const { width, height } = this.screen.getBoundingClientRect();
      Object.assign(this, { fullWidth: width, height, em: parseFloat(getComputedStyle(this.screen).fontSize) });
      [this.canvas.width, this.canvas.height] = [width, height].map(side => Math.round(side * devicePixelRatio));
      this.draw();
    }

    draw() {
      cancelAnimationFrame(this.#request);
      this.#request = 0;
      if (!this.fullWidth || !this.height) return;
      const context = this.canvas.getContext("2d", { alpha: false });
      context.setTransform(this.canvas.width / this.fullWidth, 0, 0, this.canvas.height / this.height, 0, 0);
      context.fillStyle = "#000";
      context.fillRect(0, 0, this.fullWidth, this.height);
      this.#unused = new Set(this.#labels.keys());
      if (this.frame) this.#drawFrame(context);
      for (const names of this.#unused) {
        this.#labels.get(names).remove();
        this.#labels.delete(names);
      }
    }

    #drawFrame(context) {
      const { frame, view } = this,
        window = view.windowOf(frame),
        sides = [frame.width, frame.height];
      this.width = Math.max(1, this.fullWidth - (frame.colours ? COLOUR_BAR_EM * this.em : 0));
      const room = [this.width, this.height],
        extent = Kostal.Pane.extent(frame);
      const size = extent.map(side => side * view.zoom * Math.min(room[0] / extent[0], room[1] / extent[1]));
      const corner = size.map((side, axis) => room[axis] / 2 - side * view.centre[axis]);
      this.scale = size.map((side, axis) => side / sides[axis]);
      this.origin = corner.map((value, axis) => value + this.scale[axis] / 2);

      context.save();
      context.beginPath();
      context.rect(0, 0, ...room);
      context.clip();
      context.imageSmoothingEnabled = !frame.colours; // a blend of two colours would be no value of the map
      context.drawImage(this.#colour(window), ...corner, ...size);
      context.save();
      this.player.overlay?.(context, this);
      context.restore();
      Kostal.drawMarks(this, context, window);
      context.restore();
      if (frame.colours) Kostal.drawColourBar(this, context, window);
    }

    #colour(window) {
      const { frame } = this,
        picture = this.#picture,
        wanted = [frame, ...window];
      if (wanted.every((part, i) => part === this.#coloured[i])) return picture;
      if (this.#pixels?.width !== frame.width || this.#pixels.height !== frame.height) {
        [picture.width, picture.height] = [frame.width, frame.height];
        this.#pixels = new ImageData(frame.width, frame.height);
      }
      Kostal.colour(frame, window, this.#pixels);
      picture.getContext("2d").putImageData(this.#pixels, 0, 0);
      this.#coloured = wanted;
      return picture;
    }
  };
})();
