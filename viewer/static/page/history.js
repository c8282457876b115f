// The last seconds of each plane of a running scan, or the stills of one slice, as the player's movies.
export const HISTORY_S = 10;
const MAX_BYTES = 128 * 2 ** 20; // 10 s of 384 x 384 fit; a tablet has no more to spare
const MAX_PLANES = 16; // as on the server
const STILL_S = 0.25; // for each contrast, if they are played

const inOrder = (one, other) => one.pane.reduce((order, number, i) => order || number - other.pane[i], 0);

export class History {
  #tracks = new Map(); // by pane, the most recently fed last
  #bytes = 0;

  constructor(still) {
    this.still = still;
  }

  add(frame) {
    const key = String(frame.pane),
      track = this.#tracks.get(key) ?? { pane: frame.pane, title: frame.title, frames: [] };
    this.#tracks.delete(key);
    this.#tracks.set(key, track);
    if (this.still) {
      track.frames = [...track.frames.filter(({ step }) => step !== frame.step), frame].sort((a, b) => a.step - b.step);
    } else if (frame.serial !== track.frames.at(-1)?.serial) {
      // a new connection brings the newest again
      track.frames.push(frame);
      this.#bytes += frame.codes.byteLength;
      this.#trim(frame.at);
    }
  }

  #trim(newest) {
    const forget = frame => (this.#bytes -= frame.codes.byteLength);
    if (this.#tracks.size > MAX_PLANES) {
      const [key, { frames }] = this.#tracks.entries().next().value;
      frames.forEach(forget);
      this.#tracks.delete(key);
    }
    for (;;) {
      const lists = [...this.#tracks.values()].map(track => track.frames).filter(frames => frames.length > 1);
      const oldest = lists.sort((one, other) => one[0].at - other[0].at)[0];
      if (!oldest || (this.#bytes <= MAX_BYTES && newest - oldest[0].at <= HISTORY_S)) return;
      forget(oldest.shift());
    }
  }

  // As they are now; later frames do not change them.
  movies() {
    return [...this.#tracks.values()].sort(inOrder).map(({ pane, title, frames: [...frames] }) => ({
      key: String(pane),
      title,
      times: frames.map((frame, i) => (this.still ? i * STILL_S : frame.at)),
      frameAt: index => frames[index],
    }));
  }
}
