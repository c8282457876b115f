// What is drawn over a frame: directions, scale, colour bar, the user's shapes and the probe. Units are CSS pixels.
(() => {
  const INK = "#d7dee6",
    SHAPE = "#ffd84d";
  const { number } = Kostal;

  // The greatest of 1, 2, 5, 10, 20 and so on that does not exceed `limit`.
  const roundBelow = limit => {
    const decade = 10 ** Math.floor(Math.log10(limit));
    return decade * [5, 2, 1].find(digit => digit * decade <= limit * 1.000001);
  };
  const withUnit = (text, frame) => `${text} ${frame.unit}`.trim();

  // A dark rim keeps a line visible on bright tissue.
  const stroke = (Kostal.stroke = (context, colour, width, trace) => {
    context.beginPath();
    trace();
    for ([context.strokeStyle, context.lineWidth] of [
      ["#000a", width + 2],
      [colour, width],
    ])
      context.stroke();
  });
  const through = (context, ...points) => points.forEach((point, i) => context[i ? "lineTo" : "moveTo"](...point));

  function directions(pane) {
    const {
        frame: { directions },
        width,
        height,
        em,
      } = pane,
      edge = 0.4 * em;
    if (!directions) return;
    pane.label("direction left", directions.left, edge, height / 2, 0, 0.5);
    pane.label("direction right", directions.right, width - edge, height / 2, 1, 0.5);
    pane.label("direction top", directions.top, width / 2, edge, 0.5, 0);
    pane.label("direction bottom", directions.bottom, width / 2, height - edge, 0.5, 1);
  }

  function scale(pane, context) {
    const { frame, height, em } = pane;
    if (!frame.pixelMm) return;
    const perMm = pane.scale[0] / frame.pixelMm[0],
      mm = roundBelow((0.28 * pane.width) / perMm);
    const left = 0.7 * em,
      right = left + mm * perMm,
      y = height - 0.7 * em,
      tip = y - 0.3 * em;
    stroke(context, INK, 2, () => through(context, [left, tip], [left, y], [right, y], [right, tip]));
    pane.label("scale", `${number(mm)} mm`, left, tip - 0.1 * em, 0, 1);
  }

  function colourBar(pane, context, [centre, span]) {
    const { frame, em } = pane,
      left = pane.width + 0.4 * em,
      thickness = 0.8 * em;
    const length = Math.min(pane.height - 3.4 * em, pane.scale[1] * frame.height),
      low = centre - span / 2;
    const bottom = (pane.height + length) / 2 + 0.7 * em,
      rgba = new Uint8Array(Kostal.palette(frame.colours).buffer);
    const gradient = context.createLinearGradient(0, bottom, 0, bottom - length);
    for (let i = 0; i < 256; i += 5) gradient.addColorStop(i / 255, `rgb(${rgba.subarray(4 * i, 4 * i + 3)})`);
    context.fillStyle = gradient;
    context.fillRect(left, bottom - length, thickness, length);
    pane.label("unit", frame.unit, left, bottom - length - 0.5 * em, 0, 1);
    const step = roundBelow(span / Kostal.clamp(length / (5 * em), 2, 4)),
      first = Math.ceil(low / step - 1e-6);
    for (let i = 0; i < 12 && (first + i) * step <= low + span * 1.000001; i++) {
      const value = (first + i) * step,
        y = bottom - ((value - low) / span) * length;
      context.fillStyle = INK;
      context.fillRect(left + thickness, y - 0.5, 0.25 * em, 1);
      pane.label(`tick t${i}`, String(Number(value.toPrecision(6))), left + thickness + 0.4 * em, y, 0, 0.5);
    }
  }

  function cross(context, [x, y], size, colour) {
    stroke(context, colour, 1.5, () => {
      for (const [dx, dy] of [
        [1, 0],
        [-1, 0],
        [0, 1],
        [0, -1],
      ]) {
        through(context, [x + (dx * size) / 3, y + (dy * size) / 3], [x + dx * size, y + dy * size]);
      }
    });
  }

  // Each draws a shape, and returns what it measures and where to say so.
  const SHAPES = {
    line(pane, context, { from, to }) {
      const ends = [from, to].map(point => pane.toScreen(point)),
        [mmX, mmY] = pane.frame.pixelMm ?? [1, 1];
      const angle = Math.atan2(ends[1][1] - ends[0][1], ends[1][0] - ends[0][0]);
      const [dx, dy] = [-Math.sin(angle), Math.cos(angle)].map(part => 0.35 * pane.em * part);
      stroke(context, SHAPE, 2, () => {
        through(context, ...ends);
        ends.forEach(([x, y]) => through(context, [x - dx, y - dy], [x + dx, y + dy]));
      });
      const length = Math.hypot((to[0] - from[0]) * mmX, (to[1] - from[1]) * mmY);
      return [`${length.toFixed(1)} ${pane.frame.pixelMm ? "mm" : "pixels"}`, ends[+(ends[1][1] < ends[0][1])]];
    },
    disc(pane, context, { from, radius }) {
      const { frame } = pane,
        [x, y] = pane.toScreen(from),
        [rx, ry] = pane.scale.map(side => side * radius);
      stroke(context, SHAPE, 2, () => context.ellipse(x, y, rx, ry, 0, 0, 2 * Math.PI));
      const { mean, deviation } = Kostal.discValues(frame, from, radius);
      return [withUnit(`${number(mean, frame.slope)} ± ${number(deviation, frame.slope)}`, frame), [x, y - ry]];
    },
    point(pane, context, { from }) {
      const [x, y] = pane.toScreen(from);
      cross(context, [x, y], 0.6 * pane.em, SHAPE);
      return [from.map(Math.round).join(", "), [x, y - 0.4 * pane.em]];
    },
  };

  function shape(pane, context, drawn, index) {
    const [text, [x, y]] = SHAPES[drawn.kind](pane, context, drawn);
    if (x < 0 || x > pane.width || y > pane.height) return;
    const named = drawn.name ? `${drawn.name}: ${text}` : text;
    pane.label(`measure m${index}`, named, x, Math.max(y - 0.4 * pane.em, 1.4 * pane.em), x / pane.width, 1);
  }

  // The value under the pointer, or else what the user has changed.
  function readout(pane, context, [centre, width]) {
    const { frame, view, em } = pane,
      lines = [];
    if (view.zoom > 1) lines.push(`${view.zoom.toFixed(1)} ×`);
    if (view.windows.size) lines.push(`W ${number(width)}  L ${number(centre)}`);
    if (view.probe) {
      const value = Kostal.valueAt(frame, ...view.probe),
        place = view.probe.map(Math.round).join(", ");
      if (!pane.hovered) cross(context, pane.toScreen(view.probe), 0.6 * em, INK);
      if (!Number.isNaN(value)) lines.push(`(${place})  ${withUnit(number(value, frame.slope), frame)}`);
    }
    lines.reverse().forEach((line, i) => {
      pane.label(`readout r${i}`, line, pane.width - 0.5 * em, pane.height - (0.4 + 1.2 * i) * em, 1, 1);
    });
  }

  Kostal.drawMarks = (pane, context, window) => {
    directions(pane);
    scale(pane, context);
    pane.view.shapes.forEach((drawn, index) => shape(pane, context, drawn, index));
    readout(pane, context, window);
  };
  Kostal.drawColourBar = colourBar;
})();
