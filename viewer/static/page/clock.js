// Seconds that never run backward, and that go on while the device sleeps, as performance.now() may not.
const MIN_SLEEP_MS = 100; // less is the two clocks' rounding

let lead = Date.now() - performance.now(),
  slept = 0;

export function now() {
  const running = performance.now(),
    gained = Date.now() - running - lead;
  if (Math.abs(gained) > MIN_SLEEP_MS) {
    lead += gained;
    slept += Math.max(0, gained);
  }
  return (running + slept) / 1000;
}

export function duration(seconds) {
  if (seconds < 0.2) return `${Math.round(1000 * Math.max(0, seconds))} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
