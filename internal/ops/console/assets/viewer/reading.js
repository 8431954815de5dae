// Keeps an open trace, and the span that is chosen in it, up to date.

/** @import { Content, SpanFacts, SpanRevision, Trace, TreeSpan } from "../types.js" */
import { call, Feed } from "../api.js";
import { fieldText } from "./media.js";
import { Tree } from "./tree.js";

/** @typedef {{trace: Trace, tree: Tree, loaded: number, isWhole: boolean}} Outline */
/** @typedef {{revision: string, facts?: SpanFacts, key?: string, content?: Content, before?: Content}} Chosen */

const interval = 3000;
const longestInterval = 30_000;
/** The first page of a tree is small, so that it shows at once. */
const firstPage = 2500;
/** More lines would be taller than a browser lets a page be. */
const mostSpans = 500_000;
/** These are enough to step through calls and load each only once. */
const keptContents = 3;

/** @param {unknown} error */
const nullIfMissing = (error) => (error instanceof Error && error.cause === 404 ? null : Promise.reject(error));

/** The value of a feed is null while there is no such trace or span. */
export class Reading {
  /** @type {Feed<Outline | null>} */
  outline = new Feed(interval, (last, show) => this.#readOutline(last, show).catch(nullIfMissing));
  /** Once it is set, no further page of the tree is loaded. */
  isClosed = false;
  /** @type {{id: string, feed: Feed<Chosen | null>} | undefined} */
  #chosen;
  /** @type {Map<string, Promise<Content>>} */
  #contents = new Map();

  /**
   * @param {string} project
   * @param {string} id
   */
  constructor(project, id) {
    this.project = project;
    this.id = id;
  }

  /**
   * @param {string} route
   * @param {Record<string, string>} parameters
   */
  #ask(route, parameters) {
    const id = this.outline.value?.trace.id ?? this.id;
    return call(`projects/${encodeURIComponent(this.project)}/${route}?${new URLSearchParams({ id, ...parameters })}`);
  }

  /**
   * @param {Outline | null | undefined} last
   * @param {(partial: Outline) => void} show
   * @returns {Promise<Outline>}
   */
  async #readOutline(last, show) {
    const began = Date.now();
    /** @type {Trace} */
    const trace = await this.#ask("trace", { known: last?.isWhole ? last.trace.revision : "" });
    const outline = last?.isWhole && last.trace.revision === trace.revision ? last : await this.#readTree(trace, last, show);
    // A large trace that keeps growing is read less often, which leaves ClickHouse time for other work.
    this.outline.interval = Math.min(Math.max(interval, 5 * (Date.now() - began)), longestInterval);
    return outline;
  }

  /**
   * A tree that is being loaded again stays in view until the new one is whole.
   * @param {Trace} trace
   * @param {Outline | null | undefined} last
   * @param {(partial: Outline) => void} show
   * @returns {Promise<Outline>}
   */
  async #readTree(trace, last, show) {
    /** @type {TreeSpan[]} */
    let spans = [];
    let tree = last?.tree;
    for (let cursor = ""; ; ) {
      const page = await this.#ask("trace/spans", { id: trace.id, cursor, limit: cursor ? "" : String(firstPage) });
      spans = spans.concat(page.spans);
      cursor = page.cursor;
      if (!cursor || spans.length >= mostSpans || this.isClosed) break;
      tree ??= new Tree(trace, spans);
      show(last?.isWhole ? last : { trace, tree, loaded: spans.length, isWhole: false });
    }
    spans = spans.slice(0, mostSpans);
    return { trace, tree: new Tree(trace, spans), loaded: spans.length, isWhole: true };
  }

  /**
   * Returns the feed of a span, or of the trace itself for the id "". It asks the server only when the trace has changed.
   * @param {string} id
   */
  chosen(id) {
    if (this.#chosen?.id !== id) {
      this.#chosen = { id, feed: new Feed(interval, (last, show) => this.#readChosen(id, last, show).catch(nullIfMissing)) };
    }
    return this.#chosen.feed;
  }

  /**
   * @param {string} id
   * @param {Chosen | null | undefined} last
   * @param {(partial: Chosen) => void} show
   * @returns {Promise<Chosen>}
   */
  async #readChosen(id, last, show) {
    const revision = this.outline.value?.trace.revision ?? "";
    if (last?.content && last.revision === revision) return last;
    /** @type {SpanFacts | undefined} */
    const facts = id ? await this.#ask("trace/span", { span: id }) : undefined;
    if (facts && !last?.content) show({ revision, facts });
    const [content, before] = await Promise.all([
      this.#content(facts ?? { id, revision }),
      // Without the call before, nothing is folded as a repeat.
      facts?.before ? this.#content(facts.before).catch(() => undefined) : undefined,
    ]);
    // What is shown of a content is built again only under a new key.
    const isSame = last?.content && JSON.stringify(last.content) === JSON.stringify(content) && !last.before === !before;
    return { revision, facts, content, before, key: isSame ? last.key : `${revision} ${Date.now()}` };
  }

  /** @param {SpanRevision} span */
  #content({ id, revision }) {
    const key = `${revision} ${id}`;
    const content = this.#contents.get(key) ?? this.#loadContent(id);
    this.#contents.delete(key);
    this.#contents.set(key, content);
    content.catch(() => this.#contents.delete(key));
    for (const old of [...this.#contents.keys()].slice(0, -keptContents)) this.#contents.delete(old);
    return content;
  }

  /**
   * @param {string} span
   * @returns {Promise<Content>}
   */
  async #loadContent(span) {
    const { input, output, metadata } = await this.#ask("trace/content", { span });
    return { input: await fieldText(this.project, input), output: await fieldText(this.project, output), metadata };
  }
}
