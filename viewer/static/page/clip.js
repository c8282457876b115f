// Saving what is shown, as a movie or a picture. It is drawn out of sight, so that the screen stays live meanwhile.
const { element, latest, Pane, View } = Kostal;
const MAX_CLIP_S = 10;
const SIDE_PX = 512,
  CAPTION_PX = 28;
const BITS_A_PIXEL = 24; // a second; noise must not turn into blocks
const MAX_REFRESH_S = 1;
const MAX_START_TURNS = 200;
const END_TURNS = 10;
const END_TURN_S = 0.03;
const TYPES = ["video/mp4;codecs=avc1", "video/webm", "video/mp4"]; // the first plays in most programs

const sleep = seconds => new Promise(resolve => setTimeout(resolve, 1000 * seconds));

// The deck's panes again, with their windows, zoom and shapes as they are now.
function copiesOf(deck, stage) {
  return deck.panes
    .filter(pane => !pane.element.hidden)
    .map(({ view, movie }) => {
      const { zoom, centre, shapes, windows } = view;
      const copy = Object.assign(new View(), { zoom, centre, shapes, windows: new Map(windows) });
      const pane = Object.assign(new Pane({ overlay: deck.overlay, still: deck.still }, copy), { movie });
      Object.assign(pane.screen.style, { width: `${SIDE_PX}px`, height: `${SIDE_PX}px` });
      stage.append(pane.element);
      pane.resize();
      return pane;
    });
}

function write(context, text, x, y, font, colour) {
  Object.assign(context, {
    font,
    fillStyle: colour,
    strokeStyle: "#000",
    lineWidth: 3,
    lineJoin: "round",
    textBaseline: "middle",
  });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function paint(context, panes, columns, heading) {
  const font = "15px system-ui, sans-serif";
  context.fillStyle = "#000";
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  write(context, heading, 8, CAPTION_PX / 2, font, "#8fc4ff");
  panes.forEach((pane, i) => {
    const left = (i % columns) * SIDE_PX,
      top = 2 * CAPTION_PX + Math.floor(i / columns) * (SIDE_PX + CAPTION_PX);
    pane.draw();
    write(context, pane.movie.title, left + 8, top - CAPTION_PX / 2, font, "#d7dee6");
    context.drawImage(pane.canvas, left, top, SIDE_PX, SIDE_PX);
    const corner = pane.canvas.getBoundingClientRect();
    for (const label of pane.screen.querySelectorAll(".kp-label")) {
      const box = label.getBoundingClientRect(),
        { fontWeight, fontSize, fontFamily, color, paddingLeft } = getComputedStyle(label);
      const [x, y] = [left + box.x - corner.x + parseFloat(paddingLeft), top + box.y - corner.y + box.height / 2];
      write(context, label.textContent, x, y, `${fontWeight} ${fontSize} ${fontFamily}`, color);
    }
  });
}

async function recorded(canvas, times, show) {
  const mimeType = TYPES.find(type => MediaRecorder.isTypeSupported(type)),
    parts = [];
  const videoBitsPerSecond = BITS_A_PIXEL * canvas.width * canvas.height;
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType, videoBitsPerSecond });
  recorder.ondataavailable = ({ data }) => parts.push(data);
  const stopped = new Promise((resolve, reject) => Object.assign(recorder, { onstop: resolve, onerror: reject }));
  // A canvas is captured only when the screen is refreshed, which a hidden tab's is not.
  const record = async time => {
    show(time);
    await Promise.race([new Promise(requestAnimationFrame), sleep(MAX_REFRESH_S)]);
  };
  // An encoder drops what it is given before it has started, and what it has not finished when it is stopped.
  let hasStarted = false;
  recorder.onstart = () => (hasStarted = true);
  recorder.start();
  for (let turn = 0; !hasStarted && turn < MAX_START_TURNS; turn++) await record(times[0]);
  const start = performance.now() / 1000 - times[0];
  for (const time of times) {
    await sleep(start + time - performance.now() / 1000);
    await record(time);
  }
  for (let turn = 0; turn < END_TURNS; turn++) await Promise.all([record(times.at(-1)), sleep(END_TURN_S)]);
  recorder.stop();
  await stopped;
  return new Blob(parts, { type: mimeType.split(";")[0] });
}

// A scan's whole history, or up to 10 s of a saved movie from the frame that is shown.
export async function saveClip(deck) {
  const stage = element("div", "kp stage", document.body),
    panes = copiesOf(deck, stage);
  const from = deck.mode === "saved" ? Math.min(deck.time, deck.times.at(-1) - MAX_CLIP_S) : -Infinity;
  const times = deck.still
    ? [deck.time]
    : deck.steps.filter(time => time >= from && (deck.mode !== "saved" || time <= from + MAX_CLIP_S));
  const columns = Math.ceil(Math.sqrt(panes.length)),
    canvas = document.createElement("canvas");
  canvas.width = columns * SIDE_PX;
  canvas.height = CAPTION_PX + Math.ceil(panes.length / columns) * (SIDE_PX + CAPTION_PX);
  const frameOf = ({ movie }, time) => {
    const index = latest(movie.times, times.length > 1 ? time : Math.max(time, movie.times[0]));
    return index < 0 ? null : (movie.fetch ?? movie.frameAt)(index);
  };
  try {
    const frames = new Map(
      await Promise.all(times.map(async time => [time, await Promise.all(panes.map(pane => frameOf(pane, time)))])),
    );
    const show = time => {
      panes.forEach((pane, i) => pane.show(frames.get(time)[i]));
      const clock = times.length > 1 ? ` · ${(time - times[0]).toFixed(2)} s` : "";
      paint(canvas.getContext("2d"), panes, columns, `Recorded, not live · For research${clock}`);
    };
    show(times[0]);
    const blob = await (times.length > 1
      ? recorded(canvas, times, show)
      : new Promise(resolve => canvas.toBlob(resolve)));
    const stamp = new Date().toLocaleString("sv").replace(/[-:]/g, "").replace(" ", "-"),
      href = URL.createObjectURL(blob);
    Object.assign(document.createElement("a"), {
      href,
      download: `kostal-${stamp}.${blob.type.split("/")[1]}`,
    }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } finally {
    panes.forEach(pane => pane.remove());
    stage.remove();
  }
}
