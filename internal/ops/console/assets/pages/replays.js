// Replays and repricings, which run in the server.

/** @import { Page } from "../types.js" */
import { call, Feed } from "../api.js";
import { act, ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { counted, exact, moment } from "../format.js";
import { actions, badge, bar, button, empty, errorText, heading, note, table } from "../parts.js";
import { timeHint } from "./offsets.js";

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {"replay" | "reprice"} kind
 * @property {string} project its name, or empty for all
 * @property {string} model
 * @property {string} from
 * @property {string} to
 * @property {string} startedAt
 * @property {"running" | "done" | "failed" | "stopped" | "unfinished"} state
 * @property {string} message
 * @property {{phase: string, scanned: number, total: number, sent: number, stored: number}} progress
 */

/** @type {Feed<Job[]>} */
const jobs = new Feed(900, () => call("jobs"));

/** @type {Record<Job["state"], [import("../parts.js").Tone, string]>} */
const states = {
  running: ["plain", "Running"],
  done: ["good", "Done"],
  failed: ["bad", "Failed"],
  stopped: ["warn", "Stopped"],
  unfinished: ["warn", "Unfinished"],
};

/** @type {Page} */
export const replays = {
  path: "replays",
  title: "Replays",
  feeds: () => [jobs],
  render: () => [
    heading(
      "h1",
      "Replays",
      "They run in the overflow lane beside live traffic, and go on when you close this page.",
      button("Replay a project", () => startReplay()),
      button("Reprice a model", startReprice),
    ),
    jobs.value?.length === 0 &&
      empty(
        "No replays yet",
        "Replay a project to rebuild its rows from its raw events. Reprice a model after you have corrected its price.",
      ),
    !!jobs.value?.length &&
      table(jobs.value, (job) => job.id, [
        ["Job", subject, "wide"],
        ["State", (job) => [badge(...states[job.state]), h("small", {}, `Started ${moment(job.startedAt)}`)], "wide"],
        ["Progress", progress, "wide"],
        ["", controls, "wide"],
      ]),
  ],
};

/** @param {Job} job */
function subject({ kind, project, model, from, to }) {
  const title =
    kind === "replay"
      ? ["Replay ", h("bdi", {}, project)]
      : ["Reprice ", h("bdi", {}, model || "all models"), " in ", h("bdi", {}, project || "all projects")];
  return [h("span", { class: "name" }, title), h("small", {}, `${moment(from)} to ${moment(to)}`)];
}

/** @param {Job} job */
function progress({ kind, state, message, progress: { phase, scanned, total, sent, stored } }) {
  const unit = kind === "replay" ? "event" : "row";
  const counts =
    state === "done"
      ? `${counted(sent, unit)} stored`
      : state === "running"
        ? `${exact(stored)} of ${counted(sent, unit)} sent so far are stored (${phase || "starting"})`
        : `${counted(sent, unit)} sent`;
  // What is stored ends the job, so what has only been sent does not fill the bar.
  const share = state === "done" ? 1 : (scanned / (total || 1)) * (state === "running" && sent > 0 ? stored / sent : 1);
  return [bar(share, 1, "Progress"), h("small", {}, counts), message && (state === "failed" ? errorText(message) : note(message))];
}

/** @param {Job} job */
function controls({ id, kind, state }) {
  const cancel = () =>
    ask({
      title: "Stop this job?",
      body: [
        h(
          "p",
          {},
          `What it has sent is still stored. ${kind === "replay" ? "You can resume it later." : "The other rows keep their old costs until you reprice again."}`,
        ),
      ],
      confirm: "Stop",
      danger: true,
      run: () => call(`jobs/${id}/cancel`, {}).then(() => "Stopped the job."),
    });
  if (state === "running") return actions(button("Stop", cancel));
  return actions(
    kind === "replay" && state !== "done" && button("Resume", () => act(call(`replays/${id}/resume`, {}), "Resumed the replay.")),
  );
}

const period = () => [field("From", { name: "from", required: true }, timeHint), field("To", { name: "to", value: "now", required: true })];

/**
 * @param {string} path
 * @param {object} request
 */
async function start(path, request) {
  await call(path, request);
  location.hash = "#/replays";
  return "Started.";
}

/** @param {string} [project] */
export function startReplay(project) {
  ask({
    title: "Replay a project",
    body: [
      note("The events that arrived in this period go through the processor again."),
      field("Project", { name: "project", value: project, required: true }, "Its name or id."),
      ...period(),
    ],
    confirm: "Show the plan",
    async run(request) {
      /** @type {{job: Job, resumed: boolean}} */
      const { job, resumed } = await call("replays/plan", request);
      return {
        title: `Replay ${job.project}?`,
        body: [
          h(
            "p",
            {},
            `Its events that arrived from ${moment(job.from)} to ${moment(job.to)} are processed again, at today’s prices, and their rows are replaced.`,
          ),
          resumed && note("This goes on with an unfinished replay of the same request."),
          job.message && h("p", { class: "notice warn" }, job.message),
        ],
        confirm: "Replay",
        danger: true,
        run: () => start("replays", request),
      };
    },
  });
}

function startReprice() {
  ask({
    title: "Reprice a model",
    body: [
      note("The costs of the calls that started in this period are replaced, at today’s prices. Costs that clients gave stay."),
      field("Model", { name: "model", required: true }, "A name that clients sent, or the name or id of a model with prices."),
      field("Project", { name: "project" }, "Its name or id. Empty means all projects."),
      ...period(),
    ],
    confirm: "Reprice",
    run: (request) => start("repricings", request),
  });
}
