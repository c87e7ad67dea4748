// The WebSocket to the daemon: calls, streams, and reconnection.

const FIRST_RETRY_MS = 200;
const LAST_RETRY_MS = 3000;

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

const offline = () => new Refusal({ code: "offline", message: "Creche is not answering. Try again." });

class Connection extends EventTarget {
  /** "connecting", "live", "offline", "locked" when the token is missing or refused, or "moved"
   * when that is so at an address where it used to work. */
  state = "connecting";
  #socket = null;
  #calls = new Map();
  #lastId = 0;

  /** Connects, and reconnects for ever. `token` is called at each try: a new address may bring one. */
  async keepOpen(token) {
    let delay = FIRST_RETRY_MS;
    let refusals = 0;
    let hasWorked = false;
    for (;;) {
      const wasOpen = token() && (await this.#converse(token()));
      if (wasOpen) {
        delay = FIRST_RETRY_MS;
        hasWorked = true;
      }
      // A browser hides why a handshake failed. If something still answers, it was the token,
      // or a daemon that came up in between, which the next try settles.
      const wasRefused = !wasOpen && (await isServed());
      refusals = wasRefused ? refusals + 1 : 0;
      if (token() && refusals <= 1) this.#become("offline");
      else this.#become(hasWorked ? "moved" : "locked");
      await new Promise((resolve) => setTimeout(resolve, delay));
      delay = Math.min(delay * 2, LAST_RETRY_MS);
    }
  }

  /** Resolves with the result. A stream's items go to `onItem`, until `signal` abandons it. */
  call(type, fields = {}, { onItem, signal } = {}) {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.state !== "live") throw offline();
      const id = ++this.#lastId;
      const abandon = () => {
        this.#socket.send(JSON.stringify({ id }));
        settle(reject, signal.reason);
      };
      const settle = (how, value) => {
        this.#calls.delete(id);
        signal?.removeEventListener("abort", abandon);
        how(value);
      };
      signal?.addEventListener("abort", abandon);
      this.#calls.set(id, {
        item: (reply) => onItem(reply.value),
        result: (reply) => settle(resolve, reply.value),
        error: (reply) => settle(reject, new Refusal(reply.error)),
      });
      const request = { type, caller: { channel: "dashboard" }, ...fields };
      // Half of a pasted character would make the whole frame unreadable.
      const mend = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
      this.#socket.send(JSON.stringify({ id, request }, mend));
    });
  }

  /** Calls `listener` at every connection. */
  onLive(listener) {
    this.addEventListener("change", () => {
      if (this.state === "live") listener();
    });
  }

  /** Opens a socket. Resolves when that has closed, with whether it was ever open. */
  #converse(token) {
    const address = `${location.protocol.replace("http", "ws")}//${location.host}/v1`;
    const socket = new WebSocket(address, ["creche", `token.${token}`]);
    this.#socket = socket;
    socket.onopen = () => this.#become("live");
    socket.onmessage = ({ data }) => {
      const reply = JSON.parse(data);
      this.#calls.get(reply.id)?.[reply.type](reply);
    };
    return new Promise((resolve) => {
      socket.onclose = () => {
        for (const call of this.#calls.values()) call.error({ error: offline() });
        resolve(this.state === "live");
      };
    });
  }

  #become(state) {
    if (state === this.state) return;
    this.state = state;
    this.dispatchEvent(new Event("change"));
  }
}

const isServed = () =>
  fetch("icon.svg").then(
    () => true,
    () => false,
  );

/** Whether a call ended only because it was abandoned, or will be made again on reconnection. */
export const isPassing = (error) => error.name === "AbortError" || error.code === "offline";

export const connection = new Connection();
