// The whole pipeline at a glance.

/** @import { Overview, Page, Point, Stage } from "../types.js" */
/** @import { Child } from "../dom.js" */
import { call } from "../api.js";
import { chartSection, history } from "../chart.js";
import { act } from "../dialog.js";
import { h } from "../dom.js";
import { amount, counted, duration } from "../format.js";
import { actions, badge, button, errorText, heading, note, notice, stateBadge, table } from "../parts.js";
import { openLetters } from "./deadletters.js";
import { unpricedModels } from "./unpriced.js";

/** The lag, in seconds, from which a stage is shown as behind. */
const behind = 30;

/** @type {Page} */
export const pipeline = {
  path: "pipeline",
  title: "Pipeline",
  feeds: () => [history],
  render: (overview) => [
    heading("h1", "Pipeline", summary(overview)),
    gaps(overview),
    diagnosis(overview) || (overview.unused && overview.gaps.length === 0 && welcome()),
    reminders(overview),
    flow(overview),
    chartSection("History", overview.at, [
      {
        title: "Events a second",
        format: amount,
        lines: [
          ["Accepted", (point) => point.api.acceptedPerSecond],
          ["Refused", (point) => point.api.refusedPerSecond],
          ["Refused requests", (point) => point.api.refusedRequestsPerSecond],
        ],
      },
      { title: "Age of the oldest waiting record", format: duration, lines: byRole("lagSeconds", Math.max) },
      { title: "Waiting records", format: amount, lines: byRole("lagRecords", (a, b) => a + b) },
    ]),
    heading("h2", "Processes", false),
    table(overview.workers, (worker) => worker.name, [
      ["Process", (worker) => h("code", {}, worker.name), "wide"],
      ["Roles", (worker) => worker.roles.join(", "), "wide"],
      ["Version", (worker) => worker.version],
    ]),
  ],
};

/**
 * @param {"lagSeconds" | "lagRecords"} measure
 * @param {(a: number, b: number) => number} combine
 * @returns {[string, (point: Point) => number][]}
 */
function byRole(measure, combine) {
  return Object.entries({ Processor: "processor", Writers: "writer-", Propagation: "propagation" }).map(([name, prefix]) => [
    name,
    (point) => point.stages.reduce((all, s) => (s.name.startsWith(prefix) ? combine(all, s[measure]) : all), 0),
  ]);
}

/** @param {Overview} overview */
function summary({ stages, diagnosis, api }) {
  const slowest = stages.reduce((a, b) => (b.lagSeconds > a.lagSeconds ? b : a));
  const idle = stages.filter((s) => s.state !== "RUNNING").map((s) => s.name);
  if (diagnosis) return "Accepted events are kept, and will be stored once the pipeline moves again.";
  if (api.workers === 0) return "No process has the role api, so no events can arrive.";
  if (idle.length > 0) return `Not running: ${idle.join(", ")}.`;
  return slowest.lagSeconds >= behind
    ? `All stages run, but ${slowest.name} is ${duration(slowest.lagSeconds)} behind.`
    : "All stages run and keep up.";
}

/** @param {Overview} overview */
function diagnosis({ diagnosis: found }) {
  if (!found) return false;
  const ordered = found.cause === "paused" || found.cause === "stopped";
  const resume = () => act(call(`connectors/${found.stage}/resume`, {}), `Resumed ${found.stage}.`);
  return notice(
    ordered ? "warn" : "bad",
    `Stuck at ${found.stage}`,
    h("p", {}, found.message),
    !ordered && found.lastError && errorText(found.lastError),
    actions(ordered && button("Resume", resume, "primary"), h("a", { class: "button", href: `#/stage/${found.stage}` }, "Open the stage")),
  );
}

/** @param {Overview} overview */
function gaps({ gaps: open }) {
  if (open.length === 0) return false;
  return notice(
    "bad",
    `Events may be missing: ${counted(open.length, "gap")}`,
    ...open.slice(0, 3).map((gap) => h("p", {}, `${gap.message}.`)),
    note("Run ", h("code", {}, "tracefold recover"), " to bring them back from the bucket."),
  );
}

function welcome() {
  return notice(
    "plain",
    "No events have arrived yet",
    h("p", {}, "Send a few example traces, and watch them pass through the stages below:"),
    h("pre", {}, "tracefold demo"),
    note(
      "To send your own, give any Langfuse SDK the address and keys that ",
      h("code", {}, "tracefold up"),
      " printed, or make keys with ",
      h("code", {}, "tracefold projects create NAME"),
      ".",
    ),
  );
}

/** @param {Overview} overview */
function reminders(overview) {
  const moved = overview.tenants.filter((tenant) => tenant.lane === "overflow").length;
  const letters = openLetters(overview);
  const models = unpricedModels(overview);
  const items = [
    letters > 0 && h("a", { class: "bad", href: "#/dead-letters" }, counted(letters, "dead letter")),
    models > 0 && h("a", { class: "warn", href: "#/unpriced" }, `${counted(models, "model")} called without a price`),
    moved > 0 && h("a", { class: "warn", href: "#/tenants" }, `${counted(moved, "tenant")} in the overflow lane`),
    overview.heldRecords > 0 &&
      h("a", { class: "warn", href: "#/tenants" }, `${counted(overview.heldRecords, "record")} held for a tenant or a table`),
  ];
  return items.some(Boolean) && h("div", { class: "reminders", "data-key": "reminders" }, items);
}

/** @param {Overview} overview */
function flow({ api, stages, diagnosis }) {
  /** @param {Stage} stage */
  const link = (stage) => ({
    href: `#/stage/${stage.name}`,
    class: stage.name === diagnosis?.stage ? "card stage blocking" : "card stage",
  });
  /** @param {Stage} stage */
  const state = (stage) => (stage.state === "RUNNING" && stage.lagSeconds >= behind ? badge("warn", "Behind") : stateBadge(stage.state));
  /** @param {Stage} stage */
  const large = (stage) =>
    h(
      "a",
      link(stage),
      state(stage),
      rate(stage.recordsPerSecond, "records/s"),
      facts({ Waiting: amount(stage.lagRecords), Oldest: age(stage), Processes: amount(stage.members.length) }),
    );
  /** @param {Stage} stage */
  const small = (stage) =>
    h(
      "a",
      link(stage),
      h("span", { class: "name" }, stage.name.replace("writer-", "").replace("dataset_run_items_rmt", "run items")),
      state(stage),
      h("small", {}, `${amount(stage.recordsPerSecond)} records/s`),
      h("small", {}, stage.lagRecords > 0 ? `${amount(stage.lagRecords)} waiting · ${age(stage)}` : "none waiting"),
    );
  /** @param {string} prefix */
  const named = (prefix) => stages.filter((stage) => stage.name.startsWith(prefix));
  const front = h(
    "a",
    { class: "card stage", href: "#/tenants" },
    stateBadge(api.workers > 0 ? "RUNNING" : "UNASSIGNED"),
    rate(api.acceptedPerSecond, "events/s"),
    facts({
      "Refused events/s": amount(api.refusedPerSecond),
      "Refused requests/s": amount(api.refusedRequestsPerSecond),
      Processes: amount(api.workers),
    }),
  );
  return h(
    "ol",
    { class: "flow" },
    step("API", "Accepts events", front),
    step("Processor", "Merges and prices them", large(stages[0])),
    step("Writers", "Insert rows, one for each table", h("div", { class: "writers" }, named("writer-").map(small))),
    step(
      "Propagation",
      "Copies staged rows to events_full",
      h(
        "div",
        { class: "later" },
        named("propagation").map(large),
        h("div", { class: "writers" }, [...named("evaluators"), ...named("feed")].map(small)),
      ),
    ),
  );
}

/** @param {Stage} stage */
const age = (stage) => (stage.lagRecords > 0 ? duration(stage.lagSeconds) : "–");

/**
 * @param {string} title
 * @param {string} about
 * @param {Child} content
 */
const step = (title, about, content) => h("li", {}, h("h2", {}, title), note(about), h("div", { class: "step" }, content));

/**
 * @param {number} perSecond
 * @param {string} unit
 */
const rate = (perSecond, unit) => h("p", { class: "rate" }, h("b", {}, amount(perSecond)), ` ${unit}`);

/** @param {Record<string, string>} values */
const facts = (values) =>
  h(
    "dl",
    {},
    Object.entries(values).flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
