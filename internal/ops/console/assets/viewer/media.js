// Shows the images, sounds and files of a trace. They come from the media store or from the text itself, and never from
// an address that the trace names.

import { call, messageOf } from "../api.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { note } from "../parts.js";

const reference = /@@@langfuseMedia:type=([^|@]*)\|id=([\w-]{22})\|source=(\w+)@@@/;
const dataURI = /data:([\w.+-]+\/[\w.+-]+)(?:;[\w=.-]+)*?;base64,([\w+/-]+=*)/;
const anyMedium = new RegExp(`${reference.source}|${dataURI.source}`, "g");
/** These types hold no program. Anything else is only offered as a download. */
const harmless = /^(image\/(png|jpe?g|gif|webp|avif|bmp)|(audio|video)\/[\w.-]+)$/;
const retryInterval = 3000;

/**
 * The addresses that hold bytes in memory, with the elements that use them.
 * @type {Map<string, Element>}
 */
const inUse = new Map();

/** @param {string} base64 */
function decode(base64) {
  const text = atob(base64.replaceAll("-", "+").replaceAll("_", "/"));
  const data = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) data[i] = text.charCodeAt(i);
  return data;
}

/**
 * @param {string} project
 * @param {string} id
 * @returns {Promise<{contentType: string, base64: string}>}
 */
const load = (project, id) => call(`projects/${encodeURIComponent(project)}/media/${id}`);

/**
 * Returns the text of a field that was too large for its row, and any other field as it is. If the text cannot be had,
 * its reference stays, and is shown as a medium.
 * @param {string} project
 * @param {string} field
 */
export async function fieldText(project, field) {
  const [whole, , id, source] = reference.exec(field.slice(0, 200)) ?? [];
  if (whole !== field || source !== "field_size_limit") return field;
  return load(project, id).then(
    ({ base64 }) => new TextDecoder().decode(decode(base64)),
    () => field,
  );
}

/**
 * Puts the type of each medium in a text in its place, and returns the media too.
 * @param {string} text
 */
export function splitMedia(text) {
  /** @type {Set<string>} */
  const sources = new Set();
  const words = text.replace(anyMedium, (source, stored, _id, _source, inline) => {
    sources.add(source);
    return `[${stored ?? inline}]`;
  });
  return { words, sources: [...sources] };
}

/**
 * @param {string} project
 * @param {string} source a reference, a data URI, an address, or bytes in base64
 * @param {string} [type] that of bytes in base64
 */
export function medium(project, source, type = "") {
  const element = h("div", { class: "medium" }, note("Loading a medium…"));
  const id = reference.exec(source)?.[2];
  const [, inlineType = type, base64 = source] = dataURI.exec(source) ?? [];
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    if (id) showStored(element, project, id);
    else showBytes(element, inlineType, base64);
  });
  if (id || !/^\w+:/.test(base64)) observer.observe(element);
  else element.replaceChildren(note("Not loaded, because it is stored elsewhere: ", h("code", {}, source.slice(0, 2000))));
  return element;
}

/**
 * An SDK may upload a medium after it has sent the span, so a missing one is asked for while it is on the page.
 * @param {HTMLElement} element
 * @param {string} project
 * @param {string} id
 */
async function showStored(element, project, id) {
  try {
    const { contentType, base64 } = await load(project, id);
    showBytes(element, contentType, base64, id);
  } catch (error) {
    const isFinal = error instanceof Error && error.cause === 422;
    element.replaceChildren(note(`Medium ${id}: ${messageOf(error).replace(/\.$/, "")}.`, !isFinal && " The console keeps asking."));
    if (!isFinal) setTimeout(() => element.isConnected && showStored(element, project, id), retryInterval);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} type
 * @param {string} base64
 */
function showBytes(element, type, base64, name = "medium") {
  let data;
  try {
    data = decode(base64);
  } catch {
    return element.replaceChildren(note("A medium that is not in base64. The raw text has it."));
  }
  const family = harmless.test(type) ? type.split("/")[0] : "";
  const url = addressOf(new Blob([data], { type: family ? type : "application/octet-stream" }), element);
  const link = h("a", { class: "button", href: url, download: name }, `Download ${type || "the file"}, ${bytes(data.length)}`);
  const onerror = () => element.replaceChildren(link);
  if (family === "image") element.replaceChildren(h("img", { src: url, alt: `Image of ${bytes(data.length)}`, onerror }));
  else if (family === "audio" || family === "video") element.replaceChildren(h(family, { src: url, controls: true, onerror }));
  else element.replaceChildren(link);
}

/**
 * Returns an address for some bytes, and frees those whose elements have left the page.
 * @param {Blob} blob
 * @param {Element} user
 */
export function addressOf(blob, user) {
  for (const [url, element] of inUse) {
    if (element.isConnected) continue;
    URL.revokeObjectURL(url);
    inUse.delete(url);
  }
  const url = URL.createObjectURL(blob);
  inUse.set(url, user);
  return url;
}
