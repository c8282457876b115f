// The contours on the movies of `kostal function`, and the volume curves that follow them. function/report.py gives the data.

document.querySelector(".player").ready.then(({ player, data }) => {
  const CONTOUR = "#ffd23f", ECTOPIC = "#ff5c5c", HEIGHT = 130, EDGE = 8;
  const isEctopic = ({ beats }, index) => beats.some(([from, to, ectopic]) => ectopic && from <= index && index <= to);
  let showsContours = true;

  player.overlay = (context, pane) => {
    const marks = data[player.panes.indexOf(pane)], points = marks.contours[pane.index];
    if (!points) return;
    const volume = marks.volumes[pane.index], ectopic = isEctopic(marks, pane.index);
    const text = volume === null ? "not measured" : `${volume.toFixed(1)} ml${ectopic ? ", ectopic" : ""}`;
    pane.label("volume", text, pane.width - 0.5 * pane.em, 0.4 * pane.em, 1, 0);
    if (!showsContours) return;
    context.save();
    context.setLineDash(volume === null ? [4, 6] : []);
    Kostal.stroke(context, ectopic ? ECTOPIC : CONTOUR, 1.5, () => {
      points.forEach((point, i) => context[i ? "lineTo" : "moveTo"](...pane.toScreen(point)));
      context.closePath();
    });
    context.restore();
  };
  const toggle = player.addButton(player.bar, "Contours", "c", () => {
    showsContours = !showsContours;
    toggle.setAttribute("aria-pressed", showsContours);
    player.redraw();
  });
  toggle.setAttribute("aria-pressed", true);

  function drawn(parent, tag, attributes) {
    const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  // Seconds across and ml downward from the top, stretched to the page's width.
  const start = Math.min(...data.map(({ times }) => times[0])), span = Math.max(...data.map(({ times }) => times.at(-1))) - start;
  const top = Math.max(...data.map(({ volumes }) => volumes.reduce((one, other) => Math.max(one, other), 0))) * (1 + EDGE / HEIGHT);
  const chart = drawn(player.element.parentElement, "svg", {
    class: "curves", width: "100%", height: HEIGHT, viewBox: `${start} 0 ${span} ${top}`, preserveAspectRatio: "none",
    role: "img", "aria-label": "Volume over time", style: "background: #f4f6f9; cursor: col-resize; touch-action: pan-y",
  });
  const line = { fill: "none", "stroke-width": 1.5, "vector-effect": "non-scaling-stroke" };
  for (const { times, volumes, beats, colour } of data) {
    for (const [from, to] of beats.filter(([, , ectopic]) => ectopic)) {
      drawn(chart, "rect", { x: times[from], width: times[to] - times[from], height: top, fill: ECTOPIC, opacity: 0.25 });
    }
    const steps = volumes.map((volume, i) => volume === null ? "" : `${(volumes[i - 1] ?? null) === null ? "M" : "L"}${times[i]} ${top - volume}`);
    drawn(chart, "path", { ...line, d: steps.join(""), stroke: colour });
  }
  const cursor = drawn(chart, "path", { ...line, class: "cursor", stroke: "#1c1e21" });
  const moveCursor = () => cursor.setAttribute("d", `M${player.time} 0V${top}`);
  player.addEventListener("frame", moveCursor);
  chart.onpointerdown = chart.onpointermove = event => {
    if (!(event.buttons & 1)) return;
    const box = chart.getBoundingClientRect();
    player.pause();
    player.seek(start + (span * (event.clientX - box.left)) / box.width);
  };
  moveCursor();
  player.redraw();
});
