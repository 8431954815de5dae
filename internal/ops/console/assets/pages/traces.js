// Finds a project's traces. The address holds the project, the filter, the page and the open trace.

/** @import { Page, Tenant, TraceRow } from "../types.js" */
import { call, Feed, messageOf } from "../api.js";
import { choice, field } from "../dialog.js";
import { h } from "../dom.js";
import { counted, dollars, exact, latency, moment } from "../format.js";
import { actions, empty, heading, levelBadge, named, table, tagList } from "../parts.js";
import { preview } from "../viewer/text.js";
import { closeTrace, traceFeeds, traceView } from "./trace.js";

/** @typedef {{traces: TraceRow[], matches: number, cursor?: string, refusal?: string}} Listed */

const searches = { name: "Name", userId: "User", sessionId: "Session", tag: "Tag", environment: "Environment", traceId: "Trace id" };
const oneDay = 86_400_000;

/** @type {[string, string][]} */
const periods = [
  ["1h", "Last hour"],
  ["1d", "Last day"],
  ["7d", "Last week"],
  ["30d", "Last 30 days"],
  ["ever", "All time"],
  ["dates", "Between dates"],
];

/** @type {[string, string][]} */
const levels = [
  ["", "Any"],
  ["WARNING", "Warning"],
  ["ERROR", "Error"],
];

/** @type {Feed<{tenants: Tenant[], total: number}>} */
const projects = new Feed(30_000, () => call("tenants"));

const knownProjects = () => projects.value?.tenants.toSorted((a, b) => a.name.localeCompare(b.name)) ?? [];

/**
 * The box, the list and the links all take the project from here. It is "" until one is known.
 * @param {URLSearchParams} wish
 */
const projectOf = (wish) => wish.get("project") || (knownProjects()[0]?.projectId ?? "");

/** @type {{path: string, feed: Feed<Listed>} | undefined} */
let found;

/** @param {URLSearchParams} wish */
function listFeed(wish) {
  const asked = [...Object.keys(searches), "level", "cursor"].map((name) => [name, wish.get(name) ?? ""]);
  const parameters = new URLSearchParams({ ...Object.fromEntries(asked), ...periodOf(wish) });
  const path = `projects/${encodeURIComponent(projectOf(wish))}/traces?${parameters}`;
  /** @param {Error} error */
  const refused = (error) =>
    error.cause === 400 || error.cause === 404 ? { traces: [], matches: 0, refusal: messageOf(error) } : Promise.reject(error);
  if (found?.path !== path) found = { path, feed: new Feed(10_000, () => call(path).catch(refused)) };
  return found.feed;
}

/**
 * A range of dates includes its last day. An id is looked for in all time.
 * @param {URLSearchParams} wish
 * @returns {Record<string, string>}
 */
function periodOf(wish) {
  const since = wish.get("since") ?? "1d";
  if (wish.get("traceId") || since === "ever") return {};
  if (since !== "dates") return { fromTimestamp: since };
  const last = wish.get("to") ?? "";
  return { fromTimestamp: wish.get("from") ?? "", toTimestamp: new Date(Date.parse(last) + oneDay).toJSON() ?? last };
}

/**
 * @param {URLSearchParams} wish
 * @param {Record<string, string>} changes an empty value takes its parameter away
 */
function address(wish, changes) {
  const all = Object.entries({ ...Object.fromEntries(wish), project: projectOf(wish), ...changes });
  return `#/traces/${new URLSearchParams(all.filter(([, value]) => value))}`;
}

/** @type {Page} */
export const traces = {
  path: "traces",
  title: "Traces",
  key: (argument) => argument.replace(/&span=[^&]*/, ""),
  feeds(argument) {
    const wish = new URLSearchParams(argument);
    if (!projectOf(wish)) return [projects];
    if (wish.has("trace")) return traceFeeds(projectOf(wish), wish);
    closeTrace();
    return [projects, listFeed(wish)];
  },
  render(_, argument) {
    const wish = new URLSearchParams(argument);
    if (!projectOf(wish)) return [heading("h1", "Traces", projects.value ? "There is no project yet." : "Loading…")];
    if (wish.has("trace")) return traceView(projectOf(wish), wish, address(wish, { trace: "", span: "" }));
    const list = listFeed(wish).value;
    const none = empty("No trace found", list?.refusal ?? "Widen the filter, or send some with: tracefold demo");
    const count = list && `${counted(list.matches, wish.has("cursor") ? "older trace" : "trace")}, newest first.`;
    return [
      heading("h1", "Traces", count ?? "Loading…"),
      projects.value && filterForm(wish),
      list && (list.traces.length > 0 ? rows(wish, list.traces) : none),
      actions(
        wish.has("cursor") && h("a", { class: "button", href: address(wish, { cursor: "" }) }, "Newest"),
        list?.cursor && h("a", { class: "button", href: address(wish, { cursor: list.cursor }) }, "Older"),
      ),
    ];
  },
};

/** @param {URLSearchParams} wish */
function filterForm(wish) {
  /** @param {Event & {currentTarget: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = address(wish, { ...Object.fromEntries(values), cursor: "" });
  };
  return h(
    "form",
    { class: "card filter", autocomplete: "off", onsubmit },
    projectBox(projectOf(wish)),
    choice("Began", { name: "since" }, periods, wish.get("since") ?? "1d"),
    field("From (UTC)", { name: "from", type: "date", value: wish.get("from") ?? "" }),
    field("Through", { name: "to", type: "date", value: wish.get("to") ?? "" }),
    choice("Worst level", { name: "level" }, levels, wish.get("level") ?? ""),
    Object.entries(searches).map(([name, label]) => field(label, { name, value: wish.get(name) ?? "" })),
    h("button", { type: "submit", class: "primary" }, "Filter"),
  );
}

/**
 * Another project is listed as soon as it is chosen, so that the box never names one while the list shows another.
 * @param {string} project an id, or a name that was typed
 */
function projectBox(project) {
  const known = knownProjects();
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => target.form?.requestSubmit();
  if ((projects.value?.total ?? 0) > known.length) {
    return field("Project", { name: "project", value: project, placeholder: "Name or id", onchange });
  }
  /** @type {[string, string][]} */
  const options = known.map((p) => [p.projectId, p.name]);
  if (!known.some((p) => p.projectId === project)) options.push([project, project]);
  return choice("Project", { name: "project", onchange }, options, project);
}

/**
 * @param {URLSearchParams} wish
 * @param {TraceRow[]} list
 */
function rows(wish, list) {
  /** @param {TraceRow} t */
  const link = (t) => h("a", { class: "open", href: address(wish, { trace: t.id }) }, named(t.name || "Unnamed", t.id));
  return table(list, (t) => t.id, [
    ["Trace", (t) => [link(t), levelBadge(t.level)], "wide"],
    ["Input", (t) => [h("span", { class: "preview" }, preview(t.input)), tagList(t.tags)], "wide"],
    ["Began", (t) => [h("time", {}, moment(t.timestamp)), t.environment !== "default" && h("small", {}, t.environment)]],
    ["User", (t) => h("bdi", { class: "user-id" }, t.userId || "–")],
    ["Spans", (t) => exact(t.spans), "number"],
    ["Latency", (t) => latency(t.latency), "number"],
    ["Tokens", (t) => exact(t.tokens), "number"],
    ["Cost", (t) => dollars(t.cost), "number"],
  ]);
}
