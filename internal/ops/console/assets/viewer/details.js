// What is shown of the chosen span, or of the trace itself.

/** @import { Child } from "../dom.js" */
/** @import { Score, SpanFacts, Trace, Usage } from "../types.js" */
/** @import { Chosen } from "./reading.js" */
import { h, island } from "../dom.js";
import { counted, dollars, exact, latency, moment } from "../format.js";
import { levelBadge, note, tagList } from "../parts.js";
import { inputAndOutput, metadataField } from "./content.js";
import { isObject, readable } from "./text.js";

/** @typedef {{title: string, type: string, level: string, status?: string | null, summary: Child[], facts: Record<string, Child>}} Words */
/** @typedef {Words & {usage: Usage, scores: Score[], parameters?: unknown}} Subject */

/**
 * @param {string} project
 * @param {Trace} trace
 * @param {string} id the span's, or ""
 * @param {Chosen | null | undefined} chosen
 */
export function details(project, trace, id, chosen) {
  const subject = id ? chosen?.facts && spanSubject(chosen.facts) : traceSubject(trace);
  const waiting = note(chosen === null ? "The trace has no span with this id. It is shown as soon as it is stored." : "Loading…");
  const attributes = { class: "card details", "data-key": id, "aria-label": "Details" };
  if (!subject) return h("section", attributes, h("div", { class: "details-body" }, waiting));

  const { content, before, key } = chosen ?? {};
  /** @param {HTMLElement} element */
  const buildTurns = (element) => {
    if (content) element.append(h("div", { class: "fields" }, inputAndOutput(project, content, before)));
    showNewestTurn(element);
  };
  const body = h(
    "div",
    { class: "details-body", tabindex: 0 },
    subject.status && h("pre", { class: subject.level === "ERROR" ? "error status bad" : "error status plain" }, subject.status),
    scores(subject.scores),
    content ? island(`turns ${key}`, {}, buildTurns) : waiting,
    usage(subject.usage),
    parameters(subject.parameters),
    pairs("About", Object.entries(subject.facts)),
    content && island(`metadata ${key}`, {}, (element) => element.append(metadataField(project, content.metadata) || "")),
  );
  return h("section", attributes, head(subject), body);
}

/**
 * Scrolls the pane, where it scrolls by itself, until the last message of the input and the start of the output are in view.
 * @param {HTMLElement} turns
 */
function showNewestTurn(turns) {
  const pane = turns.parentElement;
  const newest = [...turns.querySelectorAll(".input > .stack > .message")].at(-1);
  if (!pane || !newest || pane.scrollTop > 0) return;
  const top = newest.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  if (top > pane.clientHeight * 0.6) pane.scrollTop = top - pane.clientHeight * 0.25;
}

/** @param {Subject} subject */
function head({ title, type, level, summary }) {
  return h(
    "div",
    { class: "details-head" },
    h("div", { class: "state" }, h("h2", {}, h("bdi", {}, title)), h("small", {}, type.toLowerCase()), levelBadge(level)),
    h(
      "div",
      { class: "summary" },
      summary.map((fact) => fact && h("span", {}, fact)),
    ),
  );
}

/** @param {Usage} usage */
function totals({ usageDetails, costDetails }) {
  return [usageDetails.total > 0 && counted(usageDetails.total, "token"), costDetails.total !== undefined && dollars(costDetails.total)];
}

/**
 * @param {Trace} trace
 * @returns {Subject}
 */
function traceSubject(trace) {
  return {
    title: trace.name || "Unnamed",
    type: "trace",
    level: trace.level,
    summary: [counted(trace.spans, "span"), latency(trace.latency), ...totals(trace)],
    usage: trace,
    scores: trace.scores,
    facts: {
      Began: moment(trace.timestamp),
      User: trace.userId,
      Session: trace.sessionId,
      Tags: tagList(trace.tags),
      Environment: trace.environment,
      Release: trace.release,
      Version: trace.version,
    },
  };
}

/**
 * @param {SpanFacts} facts
 * @returns {Subject}
 */
function spanSubject({ span, scores }) {
  return {
    title: span.name ?? "Unnamed",
    type: span.type,
    level: span.level,
    status: span.statusMessage,
    summary: [span.model, span.latency !== null && latency(span.latency), ...totals(span)],
    usage: span,
    scores,
    parameters: span.modelParameters,
    facts: {
      Began: moment(span.startTime),
      "First token": span.timeToFirstToken !== null && `after ${latency(span.timeToFirstToken)}`,
      Prompt: span.promptName && span.promptName + (span.promptVersion === null ? "" : `, version ${span.promptVersion}`),
      "Pricing tier": span.usagePricingTierName,
      Version: span.version,
      Id: h("code", {}, span.id),
    },
  };
}

/**
 * @param {string} title
 * @param {[string, Child][]} entries those without a value are left out
 */
function pairs(title, entries) {
  const cells = entries.flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return cells.length > 0 && h("section", { class: "stack", "data-key": title }, h("h3", {}, title), h("dl", {}, cells));
}

/** @param {Score[]} all */
function scores(all) {
  /** @param {Score} score */
  const shown = (score) => h("div", {}, h("b", {}, score.stringValue ?? String(score.value)), score.comment && note(score.comment));
  return pairs(
    "Scores",
    all.map((score) => [score.name, shown(score)]),
  );
}

/** @param {unknown} given */
function parameters(given) {
  const entries = Object.entries(isObject(given) ? given : given ? { all: given } : {});
  return pairs(
    "Model parameters",
    entries.map(([name, value]) => [name, h("code", {}, readable(value))]),
  );
}

/** @param {Usage} usage */
function usage({ usageDetails, costDetails }) {
  const [units, costs] = [usageDetails, costDetails].map((amounts) => new Map(Object.entries(amounts)));
  const keys = [...new Set([...units.keys(), ...costs.keys()])]
    .filter((key) => units.get(key) || costs.get(key))
    .sort((a, b) => Number(a === "total") - Number(b === "total"));
  /**
   * @param {number | undefined} amount
   * @param {(n: number) => string} show
   */
  const cell = (amount, show) => h("span", { role: "cell", class: "number" }, amount === undefined ? "–" : show(amount));
  /** @param {string} key */
  const line = (key) =>
    h(
      "div",
      { role: "row", class: key === "total" && "total" },
      h(
        "span",
        { role: "rowheader" },
        key.split(/(?<=_)/).flatMap((word) => [word, h("wbr")]),
      ),
      cell(units.get(key), exact),
      cell(costs.get(key), dollars),
    );
  const titles = ["Usage", "Units", "Cost"].map((title, i) =>
    h(i ? "small" : "h3", { role: "columnheader", class: i > 0 && "number" }, title),
  );
  return (
    keys.length > 0 &&
    h("section", { class: "usage", role: "table", "data-key": "usage" }, h("div", { role: "row" }, titles), keys.map(line))
  );
}
