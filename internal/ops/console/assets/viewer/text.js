// Makes stored texts readable. They are often JSON, with escapes for all but ASCII and with more JSON in their strings.

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * An integer that a double would round becomes a string of its digits.
 * @param {string} _
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
const keepDigits = (_, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value);

/**
 * Returns the object, list or string that a text spells in JSON. Any other value comes back as it is.
 * @param {any} value
 * @returns {any}
 */
export function parsed(value) {
  if (typeof value !== "string" || !/^\s*[[{"]/.test(value)) return value;
  try {
    const inner = JSON.parse(value, /\d{16}/.test(value) ? keepDigits : undefined);
    // This fails for what is nested too deeply to be printed, which then stays a text.
    JSON.stringify(inner);
    return parsed(inner);
  } catch {
    return decoded(value);
  }
}

/**
 * Text that is no JSON, such as JSON that was cut short, keeps all but its escapes of other scripts.
 * @param {string} text
 */
const decoded = (text) => text.replace(/\\+u(?!00[0-7])([\da-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));

/**
 * Returns a text as it is, and anything else as indented JSON whose strings have real line breaks.
 * @param {unknown} value
 * @returns {string}
 */
export function readable(value) {
  const whole = parsed(value);
  if (typeof whole === "string") return whole;
  try {
    const json = JSON.stringify(whole, (_, inner) => (/^\s*[[{]/.test(typeof inner === "string" ? inner : "") ? parsed(inner) : inner), 2);
    return (json ?? "").replace(/\\[\\n]/g, (pair) => (pair === "\\n" ? "\n" : pair));
  } catch {
    return typeof value === "string" ? value : "This is nested too deeply to be shown. Its raw text has it.";
  }
}

/** A string under one of these keys is what somebody said. It may lack its end. */
const spoken = /"(?:content|text)":\s*"((?:[^"\\]|\\.)+)/;

/**
 * Returns one line for the start of an input: of a conversation the user's first words, else anyone's, and else all of it.
 * @param {string} start
 */
export function preview(start) {
  if (!/^\s*[[{"]/.test(start)) return start;
  const whole = start.replace(/\\+(u[\da-f]{0,3})?$/i, "");
  const said = (spoken.exec(whole.slice(whole.search(/"role":\s*"user"/))) ?? spoken.exec(whole))?.[1];
  return decoded(said ?? whole.replace(/^"|"$/g, ""))
    .replace(/\\+[nrt]/g, " ")
    .replace(/\\(.)/g, "$1")
    .replace(/[\ud800-\udbff]$/, "");
}

/**
 * Returns where to cut a text to at most `length` code units: after a line or else a word if one ends near there, and
 * never within a character.
 * @param {string} text
 * @param {number} length
 */
export function cutAt(text, length) {
  if (text.length <= length) return text.length;
  const start = text.slice(0, length);
  const near = ["\n", " "].map((gap) => start.lastIndexOf(gap) + 1).find((end) => end > length / 2);
  return near ?? (/[\ud800-\udbff]$/.test(start) ? length - 1 : length);
}

/**
 * @param {string} text
 * @param {number} length
 */
export function pieces(text, length) {
  const all = [];
  for (let rest = text; rest; ) {
    const end = cutAt(rest, length);
    all.push(rest.slice(0, end));
    rest = rest.slice(end);
  }
  return all;
}
