// Finds a project's traces. The address holds the project, the filter and the open trace.
/** @import { Page, Tenant, TraceRow } from "../types.js" */
import { call, Feed } from "../api.js";
import { choice, field } from "../dialog.js";
import { h } from "../dom.js";
import { counted, dollars, exact, latency, moment } from "../format.js";
import { actions, badge, button, empty, heading, named, note, table } from "../parts.js";
import { levelBadge, traceFeed, traceView } from "./trace.js";

const pageSize = 25;
const fields = { name: "Name", userId: "User", sessionId: "Session", tags: "Tag", id: "Trace id" };

/** @type {Feed<{tenants: Tenant[], total: number}>} */
const projects = new Feed(30_000, () => call("tenants"));

/** @type {{argument: string, feed: Feed<{data: TraceRow[], meta: {page: number, totalPages: number, totalItems: number}}>} | undefined} */
let found;

/** @param {string} argument */
function listFeed(argument) {
  if (found?.argument !== argument) found = { argument, feed: new Feed(10_000, () => search(new URLSearchParams(argument))) };
  return found.feed;
}

/** @param {URLSearchParams} wish */
async function search(wish) {
  if (!projects.value) await projects.refresh();
  const { name, id, level, since = "1d", ...plain } = Object.fromEntries(wish);
  const filter = [
    name && { type: "string", column: "name", operator: "contains", value: name },
    id && { type: "string", column: "id", operator: "=", value: id },
    level && { type: "string", column: "level", operator: "=", value: level },
  ].filter(Boolean);
  const fromTimestamp = id || since === "ever" ? "" : since;
  const parameters = new URLSearchParams({ ...plain, fromTimestamp, filter: JSON.stringify(filter), limit: String(pageSize) });
  return call(`projects/${encodeURIComponent(projectOf(wish) || "none")}/traces?${parameters}`);
}

/** @param {URLSearchParams} wish */
const projectOf = (wish) => wish.get("project") ?? projects.value?.tenants[0]?.projectId ?? "";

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
  feeds(argument) {
    const wish = new URLSearchParams(argument);
    return wish.has("trace") ? [traceFeed(wish)] : [projects, listFeed(argument)];
  },
  render(_, argument) {
    const wish = new URLSearchParams(argument);
    if (wish.has("trace")) return traceView(wish, address(wish, { trace: "" }));
    const list = listFeed(argument).value;
    const none = empty("No trace found", "Widen the filter, or send some with: tracefold demo");
    return [
      heading("h1", "Traces", list && `${counted(list.meta.totalItems, "trace")}, newest first.`),
      filterForm(wish),
      list && (list.data.length > 0 ? rows(wish, list.data) : none),
      list && list.meta.totalPages > 1 && pager(wish, list.meta.page, list.meta.totalPages),
    ];
  },
};

/** @param {URLSearchParams} wish */
function filterForm(wish) {
  /** @param {Event & {currentTarget: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
    location.hash = address(wish, { ...Object.fromEntries(values), page: "" });
  };
  const known = projects.value?.tenants ?? [];
  const project =
    (projects.value?.total ?? 0) > known.length
      ? field("Project", { name: "project", value: projectOf(wish), placeholder: "Name or id" })
      : choice(
          "Project",
          { name: "project" },
          known.map((p) => [p.projectId, p.name]),
          projectOf(wish),
        );
  /** @type {[string, string][]} */
  const periods = [
    ["1h", "Last hour"],
    ["1d", "Last day"],
    ["7d", "Last week"],
    ["ever", "All time"],
  ];
  /** @type {[string, string][]} */
  const levels = [
    ["", "Any"],
    ["WARNING", "Warning"],
    ["ERROR", "Error"],
  ];
  return h(
    "form",
    { class: "card filter", onsubmit },
    project,
    choice("Began", { name: "since" }, periods, wish.get("since") ?? "1d"),
    choice("Worst level", { name: "level" }, levels, wish.get("level") ?? ""),
    Object.entries(fields).map(([name, label]) => field(label, { name, value: wish.get(name) ?? "" })),
    h("button", { type: "submit", class: "primary" }, "Filter"),
  );
}

/**
 * @param {URLSearchParams} wish
 * @param {TraceRow[]} list
 */
function rows(wish, list) {
  /** @param {TraceRow} t */
  const link = (t) => h("a", { class: "open", href: address(wish, { trace: t.id }) }, named(t.name ?? "Unnamed", t.id));
  /** @param {TraceRow} t */
  const marks = (t) => actions(levelBadge(t.level), ...t.tags.map((tag) => badge("plain", tag)));
  return table(list, (t) => t.id, [
    ["Trace", link, "wide"],
    ["Began", (t) => h("time", {}, moment(t.timestamp))],
    ["Input", (t) => [h("span", { class: "preview" }, t.input), marks(t)], "wide"],
    ["User", (t) => t.userId ?? "–"],
    ["Spans", (t) => exact(t.spans), "number"],
    ["Latency", (t) => latency(t.latency), "number"],
    ["Tokens", (t) => exact(t.tokens), "number"],
    ["Cost", (t) => dollars(t.totalCost), "number"],
  ]);
}

/**
 * @param {URLSearchParams} wish
 * @param {number} page
 * @param {number} pages
 */
function pager(wish, page, pages) {
  /** @param {number} to */
  const go = (to) => () => location.assign(address(wish, { page: String(to) }));
  return actions(
    page > 1 && button("Newer", go(page - 1)),
    page < pages && button("Older", go(page + 1)),
    note(`Page ${page} of ${pages}`),
  );
}
