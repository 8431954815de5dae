// Asks before an action, takes it, and says how it went.

/** @import { Attributes, Child } from "./dom.js" */
import { messageOf } from "./api.js";
import { h } from "./dom.js";
import { actions, button } from "./parts.js";

let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} failed
 */
function report(text, failed = false) {
  const toast = document.getElementById("toast");
  toast?.replaceChildren(h("p", { class: failed ? "bad" : "good" }, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast?.replaceChildren(), failed ? 20_000 : 6000);
  dispatchEvent(new Event("acted"));
}

/**
 * Takes an action that needs no question.
 * @param {Promise<unknown>} action
 * @param {string} done
 */
export function act(action, done) {
  action.then(
    () => report(done),
    (error) => report(messageOf(error), true),
  );
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Child[]} body
 * @property {string} confirm
 * @property {boolean} [danger] puts the focus on Cancel, so that a stray Enter does no harm
 * @property {(values: Record<string, string>) => Promise<string | Question>} run gives the outcome in words, or the next question
 */

/**
 * An error leaves the dialog open, with what was typed.
 * @param {Question} question
 */
export function ask({ title, body, confirm, danger, run }) {
  const failure = h("p", { class: "failure", role: "alert" });
  const submit = h("button", { type: "submit", class: danger ? "danger solid" : "primary" }, confirm);
  const cancel = button("Cancel", () => dialog.close());
  const form = h("form", {}, h("h2", { id: "question" }, title), body, failure, actions(cancel, submit));
  const dialog = h("dialog", { "aria-labelledby": "question" }, form);
  cancel.autofocus = danger === true;
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    /** @type {Record<string, string>} */
    const values = {};
    new FormData(form).forEach((value, name) => {
      values[name] = String(value).trim();
    });
    // Closing the dialog no longer takes the action back.
    [submit.disabled, submit.textContent, cancel.textContent, failure.textContent] = [true, "Working…", "Close", ""];
    try {
      const outcome = await run(values);
      const awaited = dialog.open;
      dialog.close();
      if (typeof outcome === "string") report(outcome);
      else if (awaited) ask(outcome);
    } catch (error) {
      [submit.disabled, submit.textContent, cancel.textContent] = [false, confirm, "Cancel"];
      failure.textContent = messageOf(error);
      if (dialog.open) submit.focus();
      else report(messageOf(error), true);
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

export const closeDialog = () => document.querySelector("dialog")?.close();

/**
 * @param {string} label
 * @param {Attributes} attributes
 * @param {string} [hint]
 */
export function field(label, attributes, hint) {
  return h("label", {}, label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }), hint && h("small", {}, hint));
}

/**
 * @param {string} label
 * @param {Attributes} attributes
 * @param {[value: string, text: string][]} options
 * @param {string} [chosen]
 */
export function choice(label, attributes, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen, "data-key": value }, text));
  return h("label", {}, label, h("select", attributes, items));
}
