// The connection to the server, which it keeps up for good. viewer/conversation.py describes the messages.
import { now } from "./clock.js";

const SILENCE_S = 2; // eight heartbeats
const GIVE_UP_S = 6; // then a new socket may find a way where the old one is stuck
const RETRY_MS = 500;

function decoded(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const reply = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let start = 4 + length;
  for (const frame of reply.frames) {
    frame.codes = new Uint16Array(buffer, start, frame.width * frame.height);
    start += frame.codes.byteLength;
  }
  return reply;
}

export class Link {
  heardAt = null;
  refusal = "";
  #socket = null;
  #openedAt = 0;
  #lead = 0;

  // `wish()` says what the page looks at, and `receive(reply)` takes each answer.
  constructor(wish, receive) {
    Object.assign(this, { wish, receive });
    this.#keepUp();
    setInterval(() => this.#keepUp(), RETRY_MS);
  }

  get connected() {
    return this.#socket?.readyState === WebSocket.OPEN && this.heardAt !== null && now() - this.heardAt < SILENCE_S;
  }

  // The server's time on our clock. It errs to the early side, by the way there, so nothing seems younger than it is.
  local(serverTime) {
    return serverTime + this.#lead;
  }

  secondsSince(serverTime) {
    return now() - this.local(serverTime);
  }

  // Tells the server of a new wish at once.
  send(more = {}) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ ...this.wish(), ...more }));
  }

  #ask() {
    this.send({ time: Math.floor(1000 * now()) });
  }

  #keepUp() {
    const isAlive = this.#socket?.readyState <= WebSocket.OPEN;
    if (isAlive && now() - Math.max(this.#openedAt, this.heardAt) < GIVE_UP_S) return;
    this.#socket?.close();
    const address = new URL(`socket${location.search}`, location.href);
    const socket = (this.#socket = new WebSocket(address.href.replace(/^http/, "ws")));
    this.#openedAt = now();
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#ask();
    socket.onclose = ({ reason }) => (this.refusal = reason);
    socket.onmessage = ({ data }) => {
      const reply = decoded(data);
      [this.heardAt, this.refusal, this.#lead] = [now(), "", reply.time / 1000 - reply.asked];
      this.receive(reply);
      this.#ask();
    };
  }
}
