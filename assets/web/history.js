// Undo and redo, one action at a time. An action is a click, a stroke of paint, or a burst of typing or dragging.
/** @import { Request, ServerEvent, Undo } from "./protocol" */

const PAUSE_MS = 2000;
const MOST_EVENTS = 100; // the server bounds a request, so a very long stroke takes several
const IN_BURSTS = ["request.text", "request.pair", "request.layers", "request.architecture.layers"];

/** @param {ServerEvent | Undo | undefined} event */
const continuesStroke = (event) => event?.do === "paint" && !event.first;

export class UndoHistory {
  /** @type {Request[]} */ #undo = [];
  /** @type {Request[]} */ #redo = [];
  #last = { burst: "", time: 0 };

  /**
   * Takes one action's events, and any selections before them, from the queue. Sent apart, they can be undone apart.
   * @param {(ServerEvent | Undo)[]} queue @param {Request | undefined} current
   * @returns {{ events: ServerEvent[], isUndo: boolean }}
   */
  nextAction(queue, current) {
    /** @type {ServerEvent[]} */
    const events = [];
    for (let event = queue.shift(); event; event = queue.shift()) {
      if (event.do === "undo") return { events: [...events, ...this.#travel(event, current)], isUndo: true };
      events.push(event);
      if (events.length === MOST_EVENTS || (event.do !== "select" && !continuesStroke(queue[0]))) break;
    }
    return { events, isUndo: false };
  }

  /** @param {Undo} event @param {Request | undefined} current @returns {ServerEvent[]} */
  #travel({ redo }, current) {
    const request = (redo ? this.#redo : this.#undo).pop();
    if (!request || !current) return [];
    (redo ? this.#undo : this.#redo).push(current);
    this.#last.burst = "";
    return [{ do: "set", values: { request } }];
  }

  /** @param {ServerEvent[]} events @param {Request} before @param {Request} after */
  record(events, before, after) {
    const action = events.find((event) => event.do !== "select");
    if (!action || JSON.stringify(before) === JSON.stringify(after)) return;
    const burst = action.do === "bind" && IN_BURSTS.includes(action.field) ? action.field : "";
    const continuesBurst = burst && burst === this.#last.burst && Date.now() - this.#last.time < PAUSE_MS;
    if (!continuesBurst && !continuesStroke(action)) this.#undo.push(before);
    this.#redo = [];
    this.#last = { burst, time: Date.now() };
  }
}
