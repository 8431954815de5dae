// The models that were called without a price, with the commands that give them one.

/** @import { Overview, Page, Unpriced, UnpricedModel } from "../types.js" */
import { h } from "../dom.js";
import { counted, exact, moment } from "../format.js";
import { empty, errorText, heading, note, notice, table } from "../parts.js";

/** @param {Overview} overview */
export const unpricedModels = ({ unpriced: report }) => (report ? report.models.length + report.omittedModels : 0);

/** @type {Page} */
export const unpriced = {
  path: "unpriced",
  title: "Unpriced",
  count: unpricedModels,
  render: ({ unpriced: report }) => [
    heading("h1", "Unpriced calls", period(report)),
    report?.error && notice("bad", "Cannot look for unpriced calls", errorText(report.error)),
    ...(report?.checkedAt ? findings(report) : [empty("Not known yet", "A processor looks for unpriced calls soon after it starts.")]),
  ],
};

/** @param {Unpriced | null} report */
function period(report) {
  const about = "Model calls that are stored without a cost";
  if (!report?.since || !report.checkedAt) return `${about}.`;
  return `${about}, of those that arrived from ${moment(report.since)} to ${moment(report.checkedAt)}.`;
}

/** @param {Unpriced} report */
function findings({ models, omittedModels, omittedCalls }) {
  if (models.length === 0) return [empty("No unpriced calls", "A model that is called without a price shows up here.")];
  const needsPrice = models.some((model) => model.commands.some((command) => command.includes("DOLLARS")));
  const hint = ", write the price of a million tokens or other units, or 0 for a free model.";
  return [
    needsPrice && note("For ", h("code", {}, "DOLLARS"), hint),
    table(models, (model) => JSON.stringify([model.projectId, model.model, model.cause]), [
      ["Model and project", subject, "wide"],
      ["Calls", (model) => exact(model.calls), "number"],
      ["What to do", remedy, "wide"],
    ]),
    omittedModels > 0 && note(`Not shown: ${counted(omittedModels, "model")} with ${counted(omittedCalls, "call")}.`),
  ];
}

/** @param {UnpricedModel} model */
function subject({ model, projectName, lastStartTime }) {
  const name = model ? h("bdi", { class: "name" }, model) : h("span", { class: "note" }, "No model name");
  return [name, h("div", {}, "in ", h("bdi", {}, projectName)), h("small", {}, `Last call ${moment(lastStartTime)}`)];
}

/** @param {UnpricedModel} model */
function remedy({ advice, commands }) {
  return h("div", { class: "remedy" }, h("p", {}, advice), commands.map(commandLine));
}

/**
 * Each word is kept whole, because a browser would break the line inside a flag.
 * @param {string} command
 */
function commandLine(command) {
  return h(
    "pre",
    {},
    command.split(/(?<= )/).map((word) => h("span", {}, word)),
  );
}
