// Everything that says what is on the page lives in the address, so that a link shows the same to someone else.

/** @typedef {"from" | "to" | "last" | "at" | "search" | "kind" | "order" | "open"} Key */
/** @typedef {Partial<Record<Key, string>>} Changes */

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {Key} key */
export const text = (key) => current().get(key) ?? "";

/** @param {Key} key */
export function time(key) {
  const parsed = Date.parse(text(key));
  return Number.isNaN(parsed) ? undefined : parsed;
}

/** @param {number} time */
export const stamp = (time) => new Date(time).toISOString().replace(".000Z", "Z");

/**
 * The address of this view with some changes. An empty value removes its key.
 * @param {Changes} changes
 */
export function link(changes) {
  const state = current();
  for (const [key, value] of Object.entries(changes)) {
    if (value) state.set(key, value);
    else state.delete(key);
  }
  return `#${state}`.replaceAll("%2F", "/").replaceAll("%3A", ":").replaceAll("%40", "@");
}

/** @param {Changes} changes */
export function go(changes) {
  location.assign(link(changes));
}

/**
 * For changes that are too small to go back to, such as a keystroke.
 * @param {Changes} changes
 */
export function adjust(changes) {
  location.replace(link(changes));
}
