// Sends a visitor's file to the server, which answers with where it now is.
import { routeTo } from "./server.js";

/** @param {File} file @param {string} visitor @returns {Promise<{ path: string } | { refused: string } | null>} */
export function upload(file, visitor) {
  const request = { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
  return fetch(routeTo(`upload?${new URLSearchParams({ name: file.name, visitor })}`), request)
    .then((response) => response.json())
    .catch(() => null);
}
