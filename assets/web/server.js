// Where the server is, and how a message is posted to it.
/** @import { Message } from "./protocol" */
import { quotaHeaders } from "./quota.js";

/** One of our routes. It is found from this file's own address, so it holds under any prefix. @param {string} path */
export const routeTo = (path) => new URL(`../${path}`, import.meta.url).href;

/** @param {string} path @param {Message} message */
export async function post(path, message) {
  const headers = { "Content-Type": "application/json", ...(await quotaHeaders(message)) };
  return fetch(routeTo(path), { method: "POST", headers, body: JSON.stringify(message) });
}

/** The answer, which may ask for a login, or null if there is none. @param {string} path @param {Message} message */
export const ask = (path, message) =>
  post(path, message)
    .then((response) => (response.ok || response.status === 401 ? response.json() : null))
    .catch(() => null);

/** How many requests the server must answer before this visitor's. @param {string} visitor @returns {Promise<number>} */
export const requestsAhead = (visitor) =>
  fetch(routeTo(`ahead/${visitor}`), { method: "POST" })
    .then((response) => (response.ok ? response.json() : 0))
    .catch(() => 0);
