// One trace: its spans as a waterfall, and what the chosen one holds.
/** @import { Child } from "../dom.js" */
/** @import { Score, Span, Trace } from "../types.js" */
import { call, Feed } from "../api.js";
import { content } from "../content.js";
import { h, redraw, svg } from "../dom.js";
import { dollars, exact, latency, moment } from "../format.js";
import { badge, button, empty, heading, note } from "../parts.js";

/** So many spans are drawn at first, and as many more on request. */
const step = 300;
const deepest = 12;

/** @type {{key: string, feed: Feed<Trace | null>, chosen?: Span, shown: number} | undefined} */
let open;

/** @param {URLSearchParams} wish */
function opened(wish) {
  const key = `projects/${encodeURIComponent(wish.get("project") ?? "")}/trace?${new URLSearchParams({ id: wish.get("trace") ?? "" })}`;
  const read = () => call(key).catch((error) => (error.cause === 404 ? null : Promise.reject(error)));
  if (open?.key !== key) open = { key, feed: new Feed(Number.POSITIVE_INFINITY, read), shown: step };
  return open;
}

/** @param {URLSearchParams} wish */
export const traceFeed = (wish) => opened(wish).feed;

/** @param {string} level */
export const levelBadge = (level) => (level === "ERROR" ? badge("bad", "Error") : level === "WARNING" && badge("warn", "Warning"));

/**
 * @param {URLSearchParams} wish
 * @param {string} back
 * @returns {Child[]}
 */
export function traceView(wish, back) {
  const state = opened(wish);
  const trace = state.feed.value;
  const controls = [h("a", { class: "button", href: back }, "All traces"), button("Reload", () => state.feed.refresh())];
  if (trace === undefined) return [heading("h1", "Trace", !state.feed.error && "Loading…", ...controls)];
  if (trace === null) return [heading("h1", "Trace", false, ...controls), empty("No such trace", "It may have been deleted.")];
  const chosen = trace.observations.find((span) => span.id === state.chosen?.id);
  return [
    heading("h1", trace.name ?? "Unnamed", h("code", {}, trace.id), ...controls),
    h("div", { class: "trace" }, waterfall(trace, state), chosen ? spanDetails(trace, chosen) : traceDetails(trace)),
  ];
}

/**
 * Returns each span after its parent. One whose parent is missing, or is its own descendant, is a root.
 * @param {Span[]} spans in order of their start
 */
function asTree(spans) {
  const ids = new Set(spans.map((span) => span.id));
  /** @type {Map<string | null, Span[]>} */
  const children = new Map();
  for (const span of spans) {
    const siblings = children.get(span.parentObservationId) ?? [];
    children.set(span.parentObservationId, siblings);
    siblings.push(span);
  }
  /** @type {Map<Span, number>} */
  const depths = new Map();
  for (const root of [...spans.filter((span) => !ids.has(span.parentObservationId ?? "")), ...spans]) {
    const stack = [{ span: root, depth: 1 }];
    for (let next = stack.pop(); next; next = stack.pop()) {
      if (depths.has(next.span)) continue;
      depths.set(next.span, next.depth);
      for (const span of [...(children.get(next.span.id) ?? [])].reverse()) stack.push({ span, depth: next.depth + 1 });
    }
  }
  return [...depths];
}

/**
 * @param {Trace} trace
 * @param {{chosen?: Span, shown: number}} state
 */
function waterfall(trace, state) {
  const began = Date.parse(trace.observations[0]?.startTime ?? trace.timestamp);
  const length = Math.max(trace.latency, 0.001);
  /**
   * @param {Span | undefined} span
   * @param {number} depth
   */
  const line = (span, depth) => {
    const seconds = span ? span.latency : trace.latency;
    const x = span ? (Date.parse(span.startTime) - began) / 10 / length : 0;
    const bar = svg("rect", { x: Math.min(x, 99.4), width: Math.max((100 * (seconds ?? 0)) / length, 0.6), height: 1 });
    const onclick = () => {
      state.chosen = span;
      redraw();
    };
    const kind = span?.level === "ERROR" ? "failed" : span?.model ? "model" : "";
    return h(
      "button",
      { type: "button", class: `span ${kind}`, "aria-pressed": String(span?.id === state.chosen?.id), "data-key": span?.id, onclick },
      h(
        "span",
        {},
        Array.from({ length: Math.min(depth, deepest) }, () => h("i", {})),
        h("bdi", {}, (span ?? trace).name ?? "Unnamed"),
        h("small", {}, span?.type.toLowerCase() ?? "trace"),
      ),
      svg("svg", { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" }, bar),
      h("small", {}, seconds === null ? "" : latency(seconds)),
    );
  };
  const more = () => {
    state.shown += step;
    redraw();
  };
  const tree = asTree(trace.observations);
  return h(
    "section",
    { class: "card waterfall", "aria-label": "Spans" },
    line(undefined, 0),
    tree.slice(0, state.shown).map(([span, depth]) => line(span, depth)),
    tree.length > state.shown && button(`Show more of ${exact(tree.length)} spans`, more),
  );
}

/** @param {Trace} trace */
function traceDetails(trace) {
  const tokens = trace.observations.reduce((sum, span) => sum + span.totalTokens, 0);
  return details(trace, trace, trace.scores, {
    Began: moment(trace.timestamp),
    Latency: latency(trace.latency),
    Tokens: exact(tokens),
    Cost: dollars(trace.totalCost),
    User: trace.userId,
    Session: trace.sessionId,
    Tags: trace.tags.join(", "),
    Environment: trace.environment,
    Release: trace.release,
  });
}

/**
 * @param {Trace} trace
 * @param {Span} span
 */
function spanDetails(trace, span) {
  /**
   * @param {Record<string, number>} amounts
   * @param {(n: number) => string} show
   */
  const parts = (amounts, show) =>
    Object.entries(amounts)
      .map(([name, n]) => `${show(n)} ${name}`)
      .join(", ");
  const scores = trace.scores.filter((score) => score.observationId === span.id);
  return details(trace, span, scores, {
    Began: moment(span.startTime),
    Latency: span.latency === null ? null : latency(span.latency),
    "First token": span.timeToFirstToken === null ? null : latency(span.timeToFirstToken),
    Level: levelBadge(span.level),
    Status: span.statusMessage,
    Model: span.model,
    Tokens: parts(span.usageDetails, exact),
    Cost: parts(span.costDetails, dollars),
    Id: h("code", {}, span.id),
  });
}

/**
 * @param {Trace} trace
 * @param {Trace | Span} subject
 * @param {Score[]} scores
 * @param {Record<string, Child>} facts
 */
function details(trace, subject, scores, facts) {
  /** @param {[string, Child][]} pairs */
  const list = (pairs) =>
    h(
      "dl",
      {},
      pairs.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])),
    );
  const scored = list(scores.map((s) => [s.name, h("span", {}, s.stringValue ?? String(s.value), s.comment && note(s.comment))]));
  return h(
    "section",
    { class: "card details", "data-key": subject.id },
    h("h2", {}, subject.name ?? "Unnamed"),
    list(Object.entries(facts)),
    scores.length > 0 && [h("h3", {}, "Scores"), scored],
    content(trace.projectId, "Input", subject.input),
    content(trace.projectId, "Output", subject.output),
    content(trace.projectId, "Metadata", Object.keys(subject.metadata).length > 0 ? subject.metadata : null),
  );
}
