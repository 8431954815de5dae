// Who sends what, and the settings that contain a tenant.

/** @import { Activity, Overview, Page, Tenant } from "../types.js" */
import { call, Feed } from "../api.js";
import { act, ask, choice, field } from "../dialog.js";
import { h } from "../dom.js";
import { amount, bytes, exact } from "../format.js";
import { actions, badge, button, empty, heading, named, note, table } from "../parts.js";
import { startReplay } from "./replays.js";

/** @typedef {Tenant & {activity?: Activity}} Row */

let search = "";

/** @type {Feed<{tenants: Tenant[], total: number}>} */
const listed = new Feed(4900, () => call(`tenants?${new URLSearchParams({ search })}`));

/** @type {Record<string, string>} */
const reasons = {
  flood: "sends more than its share",
  cpu: "takes much CPU for its bytes",
  memory: "has very large traces or rows",
  parts: "writes to many months",
  throttled: "throttled by the bucket",
  pinned: "pinned",
};

/** @type {Page} */
export const tenants = {
  path: "tenants",
  title: "Tenants",
  feeds: () => [listed],
  render(overview) {
    /** @param {{target: HTMLInputElement}} event */
    const oninput = ({ target }) => {
      search = target.value.trim();
      listed.refresh();
    };
    const rows = rowsOf(overview);
    const total = listed.value?.total ?? 0;
    /** @param {(activity: Activity) => string} show */
    const measured = (show) => (/** @type {Row} */ row) => (row.activity ? show(row.activity) : "–");
    return [
      heading(
        "h1",
        "Tenants",
        "The busiest come first. One that floods the pipeline, or costs it much, moves to the overflow lane by itself.",
        h("input", { type: "search", name: "search", placeholder: "Name or id", "aria-label": "Find a tenant", value: search, oninput }),
      ),
      rows.length === 0
        ? listed.value &&
          empty("No tenant found", search ? "No project has that in its name or id." : "Create one with: tracefold projects create NAME")
        : table(rows, (row) => row.projectId, [
            ["Project", (row) => named(row.name, row.projectId), "wide"],
            ["Lane", lane],
            ["Events/s", measured((a) => amount(a.eventsPerSecond)), "number"],
            ["Data/s", measured((a) => bytes(a.bytesPerSecond)), "number"],
            ["Refused/s", measured((a) => amount(a.refusedPerSecond)), "number"],
            ["Backlog", measured((a) => bytes(a.backlogBytes)), "number"],
            ["Cores", measured((a) => a.cost.cores.toFixed(2)), "number"],
            ["Quota", (row) => (row.quota ? `${row.quota}/s` : "–"), "number"],
            ["", controls, "wide"],
          ]),
      total > rows.length && note(`${exact(rows.length)} of ${exact(total)} are shown. Search to find the others.`),
    ];
  },
};

/**
 * @param {Overview} overview
 * @returns {Row[]}
 */
function rowsOf(overview) {
  const others = new Map(listed.value?.tenants.map((tenant) => [tenant.projectId, tenant]));
  const busiest = overview.tenants
    .filter(({ projectId }) => !search || others.has(projectId))
    .map((activity) => {
      const { projectId, name, orders } = activity;
      others.delete(projectId);
      const { lane: pinned = "", paused = false, throttle = 0, quota = 0 } = orders;
      return { projectId, name, pinned, paused, throttle, quota, activity };
    });
  return [...busiest, ...others.values()];
}

/** @param {Row} row */
function lane({ paused, throttle, pinned, activity }) {
  if (paused) return badge("warn", "Paused");
  if (throttle) return [badge("warn", "Throttled"), h("small", {}, `${throttle} events a second`)];
  const reason = pinned ? "pinned" : reasons[activity?.reason ?? ""];
  return [(pinned || activity?.lane) === "overflow" ? badge("warn", "Overflow") : badge("good", "Main"), reason && h("small", {}, reason)];
}

/** @param {Row} row */
function controls({ projectId, name, pinned, paused, throttle, quota }) {
  /**
   * @param {string} verb
   * @param {object} body
   */
  const order = (verb, body = {}) => call(`tenants/${encodeURIComponent(projectId)}/${verb}`, body);
  const pause = () =>
    ask({
      title: `Pause ${name}?`,
      body: [h("p", {}, "Its events are still accepted and kept, but none reaches the tables until you resume it.")],
      confirm: "Pause",
      danger: true,
      run: () => order("pause").then(() => `Paused ${name}.`),
    });
  const pin = () =>
    ask({
      title: `Lane of ${name}`,
      body: [
        note("The overflow lane is served after the main one. A tenant that is pinned to the main lane can delay all others."),
        choice(
          "Lane",
          { name: "lane" },
          [
            ["", "Automatic"],
            ["overflow", "Pinned to overflow"],
            ["main", "Pinned to main"],
          ],
          pinned,
        ),
      ],
      confirm: "Apply",
      run: ({ lane }) =>
        lane ? order("pin", { lane }).then(() => `Pinned ${name} to the ${lane} lane.`) : order("unpin").then(() => `Unpinned ${name}.`),
    });
  const slow = () =>
    ask({
      title: `Throttle of ${name}`,
      body: [
        note("All its events are accepted. Those above the rate wait in Kafka, and none is lost."),
        field("Events a second", { name: "rate", type: "number", min: 0, step: "any", value: throttle || "" }, "Empty or 0 is no limit."),
      ],
      confirm: "Apply",
      run: ({ rate }) =>
        order("throttle", { throttle: Number(rate) }).then(() => `${Number(rate) ? "Set" : "Lifted"} the throttle of ${name}.`),
    });
  const limit = () =>
    ask({
      title: `Quota of ${name}`,
      body: [
        note("Above it, requests get 429 with Retry-After. An SDK that runs out of retries drops its events."),
        field("Events a second", { name: "quota", type: "number", min: 0, step: "any", value: quota || "" }, "Empty or 0 is no limit."),
      ],
      confirm: "Apply",
      run: (values) =>
        order("quota", { quota: Number(values.quota) }).then(() => `${Number(values.quota) ? "Set" : "Lifted"} the quota of ${name}.`),
    });
  return actions(
    button("Throttle", slow),
    paused ? button("Resume", () => act(order("resume"), `Resumed ${name}.`), "primary") : button("Pause", pause),
    button("Pin", pin),
    button("Quota", limit),
    button("Replay", () => startReplay(projectId)),
  );
}
