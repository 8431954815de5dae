// One stage, with the operations of its connector.

/** @import { Offset, Page, Point, Stage } from "../types.js" */
import { call, Feed } from "../api.js";
import { chartSection, history } from "../chart.js";
import { act, ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { amount, counted, duration, exact, moment } from "../format.js";
import { button, empty, errorText, heading, note, notice, stateBadge, table } from "../parts.js";
import { resetOffsets } from "./offsets.js";

const settings = {
  "batch.bytes": "A batch goes at once when it has this many bytes.",
  "batch.rows": "A batch goes at once when it has this many pointers, rows or notices.",
  "batch.interval.ms": "Milliseconds between batches that are not full.",
};

/** @type {Map<string, Feed<{config: Record<string, string>, offsets: Offset[]}>>} */
const details = new Map();

/** @param {string} name */
function detailsOf(name) {
  const feed = details.get(name) ?? new Feed(1900, () => call(`connectors/${encodeURIComponent(name)}`));
  details.set(name, feed);
  return feed;
}

/** @type {Page} */
export const stage = {
  path: "stage",
  feeds: (name) => [detailsOf(name), history],
  render(overview, name) {
    const found = overview.stages.find((s) => s.name === name);
    if (!found) return [empty("There is no such stage", "The pipeline’s page links to all of them.")];
    const { config, offsets } = detailsOf(name).value ?? {};
    /** @param {"recordsPerSecond" | "lagSeconds" | "lagRecords"} measure */
    const line = (measure) => (/** @type {Point} */ point) => point.stages.find((s) => s.name === name)?.[measure] ?? 0;
    const lag =
      found.lagRecords > 0
        ? `${counted(found.lagRecords, "record")} waiting, the oldest for ${duration(found.lagSeconds)}`
        : "No records waiting";
    return [
      heading("h1", name, h("span", { class: "state" }, stateBadge(found.state), lag), ...controls(found)),
      lastError(found),
      chartSection("History", overview.at, [
        { title: "Records a second", format: amount, lines: [["Handled", line("recordsPerSecond")]] },
        { title: "Age of the oldest waiting record", format: duration, lines: [["Age", line("lagSeconds")]] },
        { title: "Waiting records", format: amount, lines: [["Records", line("lagRecords")]] },
      ]),
      heading("h2", "Tasks", found.members.length === 0 && "No process is in this stage’s group."),
      found.members.length > 0 &&
        table(found.members, (m) => m.worker, [
          ["Process", (m) => h("code", {}, m.worker), "wide"],
          ["State", (m) => stateBadge(m.state)],
          ["Partitions", (m) => m.partitions.join(", ") || "–"],
          ["Records/s", (m) => amount(m.recordsPerSecond), "number"],
        ]),
      config &&
        heading(
          "h2",
          "Config",
          false,
          button("Change config", () => configure(name, config)),
        ),
      config &&
        table(Object.entries(settings), ([key]) => key, [
          ["Key", ([key]) => h("code", {}, key)],
          ["Value", ([key]) => (config[key] ? exact(Number(config[key])) : "–"), "number"],
          ["Meaning", ([, about]) => note(about), "wide"],
        ]),
      offsets &&
        heading(
          "h2",
          "Offsets",
          false,
          button("Reset offsets", () => resetOffsets(name, offsets)),
        ),
      offsets &&
        table(offsets, (o) => `${o.topic} ${o.partition}`, [
          ["Topic", (o) => h("code", {}, o.topic), "wide"],
          ["Partition", (o) => exact(o.partition), "number"],
          ["Earliest", (o) => exact(o.start), "number"],
          ["Committed", (o) => exact(o.offset), "number"],
          ["End", (o) => exact(o.end), "number"],
          ["Waiting", (o) => exact(o.end - o.offset), "number"],
        ]),
    ];
  },
};

/** @param {Stage} stage */
function lastError({ state, lastError, lastErrorAt }) {
  if (!lastError || !lastErrorAt) return false;
  const when = note(`Last seen at ${moment(lastErrorAt)}.`);
  return state === "FAILED"
    ? notice("bad", "It keeps failing, and keeps trying", errorText(lastError), when)
    : notice("plain", "Last error", errorText(lastError), when);
}

/** @param {Stage} stage */
function controls({ name, state }) {
  /**
   * @param {string} verb
   * @param {string} done
   * @param {string} consequence
   */
  const order = (verb, done, consequence) =>
    button(verb, () =>
      ask({
        title: `${verb} ${name}?`,
        body: [h("p", {}, consequence)],
        confirm: verb,
        danger: true,
        run: () => call(`connectors/${name}/${verb.toLowerCase()}`, {}).then(() => `${done} ${name}.`),
      }),
    );
  const waits = `Records wait in Kafka, and none is lost.${name.startsWith("writer-") ? " The processor waits for every writer, so all tables will fall behind." : ""}`;
  const halted = state === "PAUSED" || state === "STOPPED";
  return [
    halted
      ? button("Resume", () => act(call(`connectors/${name}/resume`, {}), `Resumed ${name}.`), "primary")
      : order("Pause", "Paused", `Its tasks finish what they have in hand and take no more. ${waits}`),
    state !== "STOPPED" && order("Stop", "Stopped", `Its tasks leave their consumer group until you resume it. ${waits}`),
    state !== "STOPPED" && order("Restart", "Restarted", "Its tasks start over from their last commits, with nothing cached."),
  ];
}

/**
 * @param {string} name
 * @param {Record<string, string>} config
 */
function configure(name, config) {
  ask({
    title: `Config of ${name}`,
    body: [
      note("A change applies at once, in all processes. An empty field gives each process its own setting back."),
      ...Object.entries(settings).map(([key, about]) => field(key, { name: key, value: config[key], inputmode: "numeric" }, about)),
    ],
    confirm: "Apply",
    async run(values) {
      const changed = Object.entries(values).filter(([key, value]) => value !== config[key]);
      await call(`connectors/${name}/config`, Object.fromEntries(changed.map(([key, value]) => [key, value || null])));
      return `Applied the config of ${name}.`;
    },
  });
}
