// Requests to the server, and data that is kept fresh by them.

import { redraw } from "./dom.js";
import { signOut, token } from "./session.js";

/** Longer than the server waits for Kafka, so that its own words arrive. */
const readTimeout = 20_000;
/** A feed that has failed asks again after this long at the latest. */
const retryInterval = 3000;

/**
 * Reads `path`, or posts `body` to it. An error's message is meant for the operator, and its cause is the answer's status.
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(path, body) {
  const sent = token();
  // A header holds bytes, and the server compares those of UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(sent));
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: body ? null : AbortSignal.timeout(readTimeout),
  }).catch(() => {
    throw new Error(`Tracefold does not answer.${body ? " The action may or may not have been taken." : ""}`);
  });
  if (response.status === 401 && sent === token()) {
    signOut();
    dispatchEvent(new Event("refused"));
  }
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  throw new Error(answer?.message ?? `The answer, with status ${response.status}, did not come from Tracefold.`, {
    cause: response.status,
  });
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * The latest answer to a question that is asked again and again.
 * @template T
 */
export class Feed {
  /** @type {T | undefined} */
  value;
  /** When the value arrived. */
  at = 0;
  madeAt = Date.now();
  /** Why the last attempt failed, if it did. */
  error = "";
  #askedAt = 0;
  /** @type {Promise<T> | undefined} */
  #pending;

  /**
   * @param {number} interval in milliseconds
   * @param {(last: T | undefined, show: (partial: T) => void) => Promise<T>} ask may show a part before it has the whole
   */
  constructor(interval, ask) {
    this.interval = interval;
    this.ask = ask;
  }

  /** Asks if that is due. */
  poll() {
    const interval = this.error ? Math.min(this.interval, retryInterval) : this.interval;
    if (!this.#pending && Date.now() - this.#askedAt >= interval) this.refresh();
  }

  /** Asks now. The answer to any earlier request is dropped. */
  async refresh() {
    /** @type {Promise<T>} */
    const request = this.ask(this.value, (partial) => this.#pending === request && this.#show(partial));
    this.#pending = request;
    this.#askedAt = Date.now();
    const [result] = await Promise.allSettled([request]);
    if (this.#pending !== request) return;
    this.#pending = undefined;
    if (result.status === "fulfilled") return this.#show(result.value);
    this.error = messageOf(result.reason);
    redraw();
  }

  /** @param {T} value */
  #show(value) {
    this.value = value;
    this.at = Date.now();
    this.error = "";
    redraw();
  }
}
