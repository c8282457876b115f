// What the user has done to the picture: zoom, pan, window and drawings. Linked panes share one view.
(() => {
  const MAX_ZOOM = 16,
    MAX_WINDOW_GAIN = 100;
  const clamp = (Kostal.clamp = (value, low, high) => Math.min(high, Math.max(low, value)));
  const kindOf = frame => `${frame.unit} ${frame.colours}`;

  Kostal.View = class {
    panes = new Set();
    shapes = [];
    probe = null; // [x, y]

    constructor() {
      this.reset();
    }

    reset() {
      this.zoom = 1;
      this.centre = [0.5, 0.5]; // in parts of the image's sides
      this.windows = new Map();
      this.changed();
    }

    changed() {
      this.panes.forEach(pane => pane.redraw());
    }

    pan(dx, dy) {
      this.centre = [clamp(this.centre[0] - dx, 0, 1), clamp(this.centre[1] - dy, 0, 1)];
      this.changed();
    }

    // `fixed` stays where it is on the screen.
    zoomBy(factor, fixed = this.centre) {
      const zoom = clamp(this.zoom * factor, 1, MAX_ZOOM);
      const moved = (centre, axis) => clamp(fixed[axis] + ((centre - fixed[axis]) * this.zoom) / zoom, 0, 1);
      this.centre = zoom === 1 && factor < 1 ? [0.5, 0.5] : this.centre.map(moved);
      this.zoom = zoom;
      this.changed();
    }

    // The change is kept relative to the frame's own window, which follows a live scan's brightness.
    windowOf(frame) {
      const [centre, width] = frame.window,
        { shift, gain } = this.windows.get(kindOf(frame)) ?? { shift: 0, gain: 1 };
      return [centre + shift * width, width * gain];
    }

    // Widens by the factor e ** `wider`, and raises the centre by `higher` widths.
    changeWindow(frame, wider, higher) {
      const { shift, gain } = this.windows.get(kindOf(frame)) ?? { shift: 0, gain: 1 };
      this.windows.set(kindOf(frame), {
        shift: shift + higher * gain,
        gain: clamp(gain * Math.exp(wider), 1 / MAX_WINDOW_GAIN, MAX_WINDOW_GAIN),
      });
      this.changed();
    }
  };
})();
