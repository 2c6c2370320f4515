// Sends a visitor's file to the server, which answers with where it now is.
/** @import { Upload } from "./protocol" */
/** @import { Connection } from "./connection.js" */
import { routeTo } from "./server.js";

/** @param {File} file @param {Upload} event @param {Connection} connection */
export async function upload(file, event, connection) {
  if (file.size > (connection.reply?.upload_bytes ?? 0)) return connection.send({ do: "too_large" });
  const request = { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
  const route = routeTo(`upload?${new URLSearchParams({ name: file.name, visitor: connection.visitor })}`);
  /** @type {{ path: string } | { refused: string } | null} */
  const answer = await fetch(route, request)
    .then((response) => response.json())
    .catch(() => null);
  if (!answer) return connection.complain(connection.reply?.upload_failed ?? connection.offline);
  return "refused" in answer ? connection.complain(answer.refused) : connection.send({ ...event, value: answer.path });
}

/** A picture's file may be dropped or pasted anywhere. An address is never followed. @param {HTMLElement} root @param {Connection} connection */
export function acceptPictures(root, connection) {
  /** @param {Event} happening @param {DataTransfer | null} carried */
  function take(happening, carried) {
    const target = /** @type {Element} */ (happening.target);
    const [file] = carried?.files ?? [];
    if (!file || (target.matches?.("input[type=file]") && happening.type === "drop")) return;
    // Text that is copied from an office program comes with a picture of itself.
    if (happening.type === "paste" && target.matches?.("textarea, input") && carried?.getData("text/plain")) return;
    happening.preventDefault();
    if (!file.type.startsWith("image/") && !document.getElementById("picture")) return;
    upload(
      file,
      { do: "upload", kind: target.closest?.("#second-picture") ? "second_picture" : "picture" },
      connection,
    );
  }

  document.addEventListener("paste", (paste) => take(paste, paste.clipboardData));
  document.addEventListener("drop", (drop) => take(drop, drop.dataTransfer));
  document.addEventListener("dragover", (drag) => {
    const isFile = drag.dataTransfer?.types.includes("Files") ?? false;
    if (isFile) drag.preventDefault(); // or the browser would leave the page, to show the file
    root.toggleAttribute("data-dropping", isFile && document.getElementById("picture") !== null);
  });
  for (const type of ["drop", "dragleave"])
    document.addEventListener(type, () => root.removeAttribute("data-dropping"));
}
