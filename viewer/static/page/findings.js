// What an image says of itself, drawn over it: its devices, a misfit, its echo or inversion time.
const DEVICE = "#4fe3ff";
const LETTERS = ["RL", "AP", "FH"];
const MAX_LISTED = 6; // more would cover the picture

const position = mm =>
  mm.map((value, axis) => `${LETTERS[axis][+(value > 0)]} ${Math.abs(value).toFixed(0)}`).join("  ");

// The ring is open, and wide enough to leave the tip itself in sight.
function drawDevice(context, pane, { pixel, mm }, index) {
  const { em } = pane,
    [x, y] = pane.toScreen(pixel),
    radius = Math.max(0.8 * em, 5 * pane.scale[0]);
  Kostal.stroke(context, DEVICE, 0.11 * em, () => context.arc(x, y, radius, 0, 2 * Math.PI));
  if (x > 0 && x < pane.width) pane.label(`device d${index}`, `${index + 1}`, x + 0.8 * radius, y - 0.8 * radius, 0, 1);
  if (index < MAX_LISTED && mm.length === 3 && pane.frame.directions) {
    pane.label(
      `device-position p${index}`,
      `${index + 1}   ${position(mm)} mm`,
      0.6 * em,
      (0.5 + 1.2 * index) * em,
      0,
      0,
    );
  }
}

export function drawFindings(context, pane, withDevices) {
  const { frame, em } = pane;
  if (withDevices) frame.devices.forEach((device, index) => drawDevice(context, pane, device, index));
  if (frame.misfit) pane.label("misfit", "Does not fit the data", pane.width / 2, pane.height - 2.6 * em, 0.5, 1);
  const [name, ms] = frame.tiMs === null ? ["TE", frame.teMs] : ["TI", frame.tiMs];
  if (ms !== null && !frame.colours && pane.player.still)
    pane.label("time", `${name} ${Kostal.number(ms)} ms`, 0.6 * em, 0.5 * em, 0, 0);
}
