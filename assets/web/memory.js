// What the page remembers over a reload.
import { routeTo } from "./server.js";

/** Names this page among those that one notebook shows. It is empty anywhere else. */
export const NOTEBOOK_PAGE = new URLSearchParams(location.search).get("notebook") ?? "";
export const NOTEBOOK_ROUTE = routeTo(`notebook/${encodeURIComponent(NOTEBOOK_PAGE)}`);

/** A browser that blocks third-party cookies denies storage to a frame from another site. */
function browserStorage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}

const storage = browserStorage();
// A notebook redraws its frames often, so there the server keeps what the browser will not.
const isKeptByServer = NOTEBOOK_PAGE !== "" && storage === null;

async function keptByServer() {
  const response = await fetch(`${NOTEBOOK_ROUTE}/memory`);
  return response.ok ? response.json() : {};
}

/** @type {Record<string, string>} */
export const memory = storage ?? (isKeptByServer ? await keptByServer() : {});

export async function saveMemory() {
  if (!isKeptByServer) return;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(memory) };
  await fetch(`${NOTEBOOK_ROUTE}/memory`, request).catch(() => {}); // the next exchange says if the server is gone
}

/**
 * What outlives the tab: the course, the language and the theme. Without storage they last for this visit.
 * @param {string} name @param {unknown} value
 */
export function keepForNextVisit(name, value) {
  try {
    if (!NOTEBOOK_PAGE) localStorage.setItem(`explorer.${name}`, JSON.stringify(value));
  } catch {}
}

/** @param {string} name */
export function fromLastVisit(name) {
  try {
    return NOTEBOOK_PAGE ? null : JSON.parse(localStorage.getItem(`explorer.${name}`) ?? "null");
  } catch {
    return null;
  }
}
