// What a mouse, a finger or a key does to a pane.
(() => {
  const DRAG_PX = 300; // a drag this long changes the window by its width, or the zoom by the factor e
  const MIN_SHAPE_PIXELS = 1; // anything smaller was a click
  const KEY_PX = 24,
    KEY_ZOOM = 1.25,
    KEY_WINDOW = 0.1;
  const SHAPE_TOOLS = ["line", "disc", "point"];
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  const WINDOW_KEYS = { "[": [-1, 0], "]": [1, 0], ",": [0, 1], ".": [0, -1] };

  const sides = pane => [pane.frame.width, pane.frame.height];
  const inside = (pane, point) => point.map((value, axis) => Kostal.clamp(value, 0, sides(pane)[axis] - 1));
  const pan = (pane, move) => pane.view.pan(...move.map((px, axis) => px / pane.scale[axis] / sides(pane)[axis]));
  const zoom = (pane, factor, at) =>
    pane.view.zoomBy(
      factor,
      pane.toImage(at).map((value, axis) => (value + 0.5) / sides(pane)[axis]),
    );

  // The shape that is being drawn is the view's `draft`.
  function begin(pane, point) {
    const { view, player } = pane,
      from = inside(pane, point);
    view.shapes = [...view.shapes, (view.draft = { kind: player.tool, from, to: from, radius: 0 })];
    view.changed();
  }

  function extend(pane, point) {
    const { draft } = pane.view,
      to = inside(pane, point);
    if (draft.kind === "point") draft.from = to;
    Object.assign(draft, { to, radius: Math.hypot(to[0] - draft.from[0], to[1] - draft.from[1]) });
    pane.view.changed();
  }

  function finish(pane, keep = true) {
    const { view, player } = pane,
      { draft } = view;
    if (!draft) return;
    view.draft = null;
    keep &&= draft.kind === "point" || draft.radius >= MIN_SHAPE_PIXELS;
    view.shapes = view.shapes.filter(shape => (shape === draft ? keep : !(keep && shape.kind === "point")));
    view.changed();
    if (keep) player.tell("shape", { shape: draft, pane });
  }

  function drag(pane, tool, at, move, start) {
    if (pane.view.draft) extend(pane, pane.toImage(at));
    else if (tool === "pan") pan(pane, move);
    else if (tool === "zoom") zoom(pane, Math.exp(-move[1] / DRAG_PX), start);
    else if (tool === "window") pane.view.changeWindow(pane.frame, move[0] / DRAG_PX, move[1] / DRAG_PX);
  }

  function pinch(pane, before, after, other) {
    const gap = point => Math.max(1, Math.hypot(point[0] - other[0], point[1] - other[1]));
    zoom(
      pane,
      gap(after) / gap(before),
      before.map((value, axis) => (value + other[axis]) / 2),
    );
    pan(
      pane,
      after.map((value, axis) => (value - before[axis]) / 2),
    );
  }

  Kostal.followPointers = pane => {
    const { canvas, view, player } = pane,
      pointers = new Map();
    let tool, start;
    const on = (type, act) =>
      canvas.addEventListener(
        type,
        event => {
          const { left, top } = canvas.getBoundingClientRect();
          if (pane.frame && pane.scale) act(event, [event.clientX - left, event.clientY - top]);
        },
        { passive: false },
      );
    const probe = (at, hovered) => {
      [view.probe, pane.hovered] = [at && pane.toImage(at), hovered];
      view.changed();
    };

    on("pointerdown", (event, at) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, (start = at));
      finish(pane, false);
      // The finger that stays after a pinch goes on panning.
      tool = pointers.size > 1 || event.button || event.shiftKey ? "pan" : player.tool;
      if (SHAPE_TOOLS.includes(tool)) begin(pane, pane.toImage(at));
      probe(pointers.size > 1 ? null : at, event.pointerType === "mouse");
    });
    on("pointermove", (event, at) => {
      const before = pointers.get(event.pointerId);
      if (!before) return event.pointerType === "mouse" && probe(at, true);
      pointers.set(event.pointerId, at);
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      view.probe = null;
      if (other) pinch(pane, before, at, other);
      else drag(pane, tool, at, [at[0] - before[0], at[1] - before[1]], start);
    });
    for (const type of ["pointerup", "pointercancel"]) {
      canvas.addEventListener(type, event => pointers.delete(event.pointerId) && finish(pane, type === "pointerup"));
    }
    on("pointerleave", event => event.pointerType === "mouse" && probe(null, false));
    on("contextmenu", event => event.preventDefault());
    on("wheel", (event, at) => {
      if (!player.engaged && !event.ctrlKey) return; // the reader is scrolling past
      event.preventDefault();
      const px = event.deltaMode ? 30 * event.deltaY : event.deltaY;
      zoom(pane, Math.exp(-Kostal.clamp(px, -DRAG_PX, DRAG_PX) / (2 * DRAG_PX)), at);
    });
  };

  function moveCursor(pane, step) {
    const { view } = pane,
      from = view.probe ?? view.centre.map((part, axis) => part * sides(pane)[axis]);
    view.probe = inside(
      pane,
      from.map((value, axis) => Math.round(value) + step[axis]),
    );
    pane.hovered = false;
    if (view.draft) extend(pane, view.probe);
    view.changed();
  }

  // Whether the key means anything to a pane.
  Kostal.pressKey = (pane, { key, shiftKey }) => {
    const { view, player } = pane,
      draws = SHAPE_TOOLS.includes(player.tool);
    if (key === "+" || key === "=") view.zoomBy(KEY_ZOOM);
    else if (key === "-") view.zoomBy(1 / KEY_ZOOM);
    else if (key in WINDOW_KEYS) view.changeWindow(pane.frame, ...WINDOW_KEYS[key].map(sign => sign * KEY_WINDOW));
    else if (key in ARROWS && shiftKey && draws) moveCursor(pane, ARROWS[key]);
    else if (key in ARROWS && shiftKey)
      pan(
        pane,
        ARROWS[key].map(sign => sign * KEY_PX),
      );
    else if (key === "Enter" && draws) {
      moveCursor(pane, [0, 0]);
      const first = !view.draft;
      if (first) begin(pane, view.probe);
      if (!first || player.tool === "point") finish(pane);
    } else return false;
    return true;
  };
})();
