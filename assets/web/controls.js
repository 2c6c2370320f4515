// Turns what a user does with the page's controls into events, and handles those that need no server.
/** @import { BrowserEvent, Refusal, ServerEvent } from "./protocol" */
/** @import { Connection } from "./connection.js" */
import { saveChart, saveFigure } from "./chart_images.js";
import { all, behaviourOf, clamp, composing, make } from "./dom.js";
import { IS_FIGURE, keepForNextVisit } from "./memory.js";
import { post, routeTo } from "./server.js";
import { acceptPictures, upload } from "./upload.js";

/** @type {Record<string, number>} */
const TOOLBAR_STEPS = { arrowleft: -1, arrowright: 1, arrowup: -10, arrowdown: 10, home: -Infinity, end: Infinity };

const LONGEST_CLICK_MS = 1000;

let clickEnded = Promise.resolve();

/** Whatever the server sends waits for this. If it moved a button between the press and the release, the click would be lost. */
export const clickUnderWay = () => clickEnded;

/** @param {HTMLElement} root @param {Connection} connection */
export function listenToControls(root, connection) {
  let isCopying = false;
  let toReveal = ""; // the id of what the last click asked to see

  /** @param {ServerEvent | BrowserEvent} event @param {HTMLElement} control */
  async function act(event, control) {
    switch (event.do) {
      case "theme":
        return keepForNextVisit("dark", document.body.classList.toggle("dark"));
      case "log_out":
        connection.forget();
        return location.assign(routeTo("../logout?all_session=false"));
      case "image":
        return (
          (await connection.catchUp()) && saveChart(all(control.closest("figure") ?? root, ".plot")[0], event.format)
        );
      case "download":
        return (await connection.catchUp()) && download(event.kind, connection);
      case "copy":
        isCopying = true;
        return connection.send({ do: "bind", field: "panel", value: event.panel });
      default:
        return connection.send(event);
    }
  }

  /** @param {Event} happening */
  async function handle(happening) {
    const target = /** @type {HTMLInputElement} */ (happening.target);
    const control = happening.type === "click" ? target.closest("button") : target;
    const event = control && behaviourOf(control).on;
    if (happening.type === "submit") happening.preventDefault();
    if (!event || /** @type {InputEvent} */ (happening).isComposing) return;
    closeMenuAround(control);
    toReveal = control.dataset.reveals ?? "";
    if (happening.type === "click") return act(event, control);
    if (event.do === "download") return download(event.kind, connection, target.querySelector("input")?.value);
    if (event.do === "model") return act({ ...event, value: target.querySelector("input")?.value }, control);
    const isLive = target.localName === "textarea" || target.type === "range" || behaviourOf(target).live;
    if (happening.type === (isLive ? "change" : "input")) return;
    if (event.do === "bind" || event.do === "look" || event.do === "read_as") {
      return act({ ...event, value: chosenIn(target) }, control);
    }
    if (event.do === "include_result" || event.do === "tick_part") {
      return act({ ...event, value: target.checked }, control);
    }
    if (event.do === "map_label") {
      return act({ ...event, value: target.list ? target.value : Number(chosenIn(target)) }, control);
    }
    if (event.do === "file" || event.do === "column") {
      return act({ ...event, value: String(chosenIn(target)) }, control);
    }
    if (event.do === "number") return act({ ...event, value: target.value ? target.valueAsNumber : null }, control);
    const file = target.files?.[0];
    if (event.do !== "upload" || !file) return;
    target.value = "";
    return upload(file, event, connection);
  }

  /** @param {KeyboardEvent} press */
  function handleKey(press) {
    const target = /** @type {HTMLElement} */ (press.target);
    const key = press.key?.toLowerCase();
    if ((press.ctrlKey || press.metaKey) && (key === "z" || key === "y")) {
      // Other boxes keep the browser's own undo. Left alone here, it would also undo the last typing.
      if (target.matches("input:is([type=text], [type=number]), #training-text, #passage-box") || press.isComposing)
        return;
      press.preventDefault();
      connection.send({ do: "undo", redo: key === "y" || press.shiftKey });
    } else if (key === "escape") {
      closeMenuAround(target);
    } else if (target.role === "tab" && (key === "arrowleft" || key === "arrowright")) {
      const next = key === "arrowleft" ? target.previousElementSibling : target.nextElementSibling;
      if (next instanceof HTMLElement) next.focus();
    } else if (target.matches("[role=toolbar] button") && key in TOOLBAR_STEPS) {
      const buttons = all(target.closest("[role=toolbar]") ?? root, "button");
      buttons[clamp(buttons.indexOf(target) + TOOLBAR_STEPS[key], buttons.length)].focus();
      press.preventDefault();
    }
  }

  function copyWhenReady() {
    const box = document.getElementById("copied");
    if (!isCopying || !(box instanceof HTMLTextAreaElement) || connection.hasUnsentInput) return;
    isCopying = false;
    box.focus();
    box.select();
    navigator.clipboard?.writeText(box.value).catch(() => {}); // it is selected, so Ctrl-C still works
  }

  function revealWhenReady() {
    if (!toReveal || connection.hasUnsentInput || connection.awaitsReply) return;
    const place = document.getElementById(toReveal);
    place?.scrollIntoView({ block: place.localName === "tr" ? "center" : "nearest" }); // a row, with its neighbours
    toReveal = "";
  }

  let documentShown = "";

  /** Only the pane is scrolled, so that a phone's page stays where it is. */
  function openDocumentAtTheChoice() {
    const pane = document.getElementById("document");
    const showing = pane?.dataset.showing ?? "";
    const chosen = pane?.querySelector("[aria-pressed=true]");
    if (pane && chosen && showing !== documentShown) {
      pane.scrollTop += chosen.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
    }
    documentShown = showing;
  }

  root.addEventListener("compositionstart", ({ target }) => target && composing.add(target));
  root.addEventListener("compositionend", ({ target }) => target && composing.delete(target));
  for (const type of ["click", "input", "change", "compositionend", "submit"]) {
    root.addEventListener(type, (happening) => handle(happening).catch(() => connection.complain(connection.offline)));
  }
  root.addEventListener("reveal", (asked) => {
    toReveal = /** @type {CustomEvent<string>} */ (asked).detail;
  });
  root.addEventListener("painted", copyWhenReady);
  root.addEventListener("painted", revealWhenReady);
  root.addEventListener("painted", openDocumentAtTheChoice);
  root.addEventListener("pointerdown", holdSliderInPlace);
  root.addEventListener("pointerdown", notePress);
  if (!CSS.supports("field-sizing", "content")) {
    for (const type of ["input", "painted"]) root.addEventListener(type, () => fitBoxesToTheirText(root));
  }
  if (!IS_FIGURE) acceptPictures(root, connection);
  document.addEventListener("keydown", handleKey);
  for (const type of ["pointerdown", "focusin"]) document.addEventListener(type, closeOtherMenus);
}

/** @param {PointerEvent} press */
function notePress({ target, button }) {
  if (button !== 0 || !(target instanceof Element && target.closest("button, summary, .check, .upload"))) return;
  clickEnded = new Promise((end) => {
    for (const type of ["click", "pointercancel"]) addEventListener(type, () => setTimeout(end), { once: true });
    setTimeout(end, LONGEST_CLICK_MS);
  });
}

/** @param {HTMLInputElement} control */
function chosenIn(control) {
  const { choices } = behaviourOf(control);
  if (choices) return choices[Number(control.value)];
  if (control.type === "checkbox") return control.checked;
  if (control.type === "number") return control.value ? control.valueAsNumber : null;
  return control.type === "range" ? control.valueAsNumber : control.value;
}

/** @param {HTMLElement} control */
function closeMenuAround(control) {
  const menu = control.closest("details.menu[open]");
  menu?.removeAttribute("open");
  menu?.querySelector("summary")?.focus();
}

/** @param {Event} happening */
function closeOtherMenus({ target }) {
  for (const menu of all(document, "details.menu[open]")) {
    if (!menu.contains(/** @type {Node} */ (target))) menu.removeAttribute("open");
  }
}

/** Other browsers do this with `field-sizing`, which older versions of Safari lack. @param {HTMLElement} root */
function fitBoxesToTheirText(root) {
  for (const box of all(root, ".boxes textarea, #prompts")) {
    const { scrollTop } = box;
    box.style.height = "0";
    box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
    box.scrollTop = scrollTop;
  }
}

/**
 * On a narrow screen, a response or an answer that grew would push the slider for layers along under the finger.
 * @param {Event} press
 */
function holdSliderInPlace({ target }) {
  if (/** @type {HTMLElement} */ (target).id !== "layers" || innerWidth >= 1280) return;
  const cards = all(document, "#lesson, #input");
  for (const card of cards) card.style.cssText = `height: ${card.getBoundingClientRect().height}px; overflow: hidden`;
  const release = () => {
    for (const card of cards) card.style.cssText = "";
  };
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, release, { once: true });
}

/** @param {string} kind @param {Connection} connection @param {string} student the name on a record of the course */
async function download(kind, connection, student = "") {
  const message = connection.message(student ? [{ do: "bind", field: "student", value: student }] : undefined);
  const response = await post(`download/${kind}`, message);
  const name = response.headers.get("X-File-Name");
  if (!name) {
    /** @type {Refusal} */
    const { refused } = await response.json();
    if (!response.ok) return connection.complain(refused); // an event would be turned away too
    return connection.send({ do: "bind", field: "error", value: refused });
  }
  if (kind === "overview") {
    const { figure, basis } = await response.json();
    return saveFigure(figure, "slide", "heads", basis);
  }
  const link = make("a", { href: URL.createObjectURL(await response.blob()), download: name });
  if (student) link.download = `record ${student.trim()}.csv`; // so that a class's files differ
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
