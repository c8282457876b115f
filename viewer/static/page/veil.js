// A dead man's switch. The veil comes down unless this script keeps putting it off, and since the browser animates it
// apart from the script, it also covers a page that hangs, or that is shown again after a sleep.
const GRACE_S = 0.25; // for the script to mark the pictures itself
const FALL_S = 0.05;

const veil = document.getElementById("veil");
let animation,
  fallsAt = Infinity;

export function putOffVeil(seconds) {
  // A new animation for each frame would be wasted.
  const later = document.timeline.currentTime / 1000 + seconds - fallsAt;
  if (later >= 0 && later < GRACE_S / 2) return;
  fallsAt = document.timeline.currentTime / 1000 + seconds;
  animation?.cancel();
  if (seconds === Infinity) return;
  const wait = Math.max(0, seconds) + GRACE_S,
    frames = [{ opacity: 0 }, { opacity: 0, offset: wait / (wait + FALL_S) }, { opacity: 1 }];
  animation = veil.animate(frames, { duration: 1000 * (wait + FALL_S), fill: "forwards" });
}
