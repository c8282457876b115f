// Saved movies, whose frames are fetched as they are needed and kept while there is room.
const MAX_BYTES = 256 * 2 ** 20;
const AHEAD_S = 1;
const MAX_ASKED = 32;

export class Library {
  #frames = new Map(); // the most recently fetched last
  #bytes = 0;
  #largest = 1;
  #clip = [];

  add(frame) {
    const key = String([frame.movie, frame.index]);
    if (this.#frames.has(key)) return;
    this.#frames.set(key, frame);
    this.#bytes += frame.codes.byteLength;
    this.#largest = Math.max(this.#largest, frame.codes.byteLength);
    this.#clip.filter(wanted => String(wanted.key) === key).forEach(wanted => wanted.resolve(frame));
    this.#clip = this.#clip.filter(wanted => String(wanted.key) !== key);
    for (const [oldKey, old] of this.#frames) {
      if (this.#bytes <= MAX_BYTES) break;
      this.#frames.delete(oldKey);
      this.#bytes -= old.codes.byteLength;
    }
  }

  // `frameAt` gives null for a frame that has yet to come, and `fetch` waits for it.
  movies(sheet) {
    return sheet.movies.map(({ id, pane, title, times, timed }) => {
      const frameAt = index => this.#frames.get(String([id, index])) ?? null;
      const fetch = index => frameAt(index) ?? new Promise(resolve => this.#clip.push({ key: [id, index], resolve }));
      return { id, key: String(pane), title, times, timed, frameAt, fetch };
    });
  }

  // What the movies lack at `time`, and soon after. At their end, that is their start.
  missing(movies, time) {
    // Any more would push each other out.
    const room = Math.max(1, Math.floor(MAX_BYTES / 2 / this.#largest / movies.length));
    const wanted = movies.flatMap(({ id, times, frameAt }) => {
      const first = Math.max(0, Kostal.latest(times, time)),
        last = Kostal.latest(times, time + AHEAD_S);
      const count = Math.min(times.length, room, MAX_ASKED, last === times.length - 1 ? MAX_ASKED : last - first + 2);
      return Array.from({ length: count }, (_, turn) => ({ turn, key: [id, (first + turn) % times.length] })).filter(
        ({ key }) => !frameAt(key[1]),
      );
    });
    return [...this.#clip, ...wanted.sort((one, other) => one.turn - other.turn)]
      .slice(0, MAX_ASKED)
      .map(({ key }) => key);
  }
}
