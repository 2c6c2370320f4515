// Undo and redo, one action at a time. An action is a click, a stroke of paint, or a burst of typing or dragging.
/** @import { PageState, ServerEvent, Undo } from "./protocol" */

import { memory, NOTEBOOK_PAGE } from "./memory.js";

/**
 * What an undo brings back. Paint is on the sentence that is looked at, so `side` goes with the request.
 * @typedef {Pick<PageState, "request" | "pinned" | "concept" | "detours"> & { side?: number }} Snapshot
 */

const HISTORY = `history${NOTEBOOK_PAGE}`;
const KEPT_OVER_RELOAD = 30; // steps
const PAUSE_MS = 2000;
const MOST_EVENTS = 100; // the server bounds a request, so a very long stroke takes several
const IN_BURSTS = [
  ...["request.text", "request.pair", "request.prompts", "request.layers", "request.architecture.layers"],
  ...["concept.examples", "concept.counter_examples", "steering.by"],
];

/** @param {ServerEvent | Undo | undefined} event */
const continuesStroke = (event) => event?.do === "paint" && !event.first;

/** @param {PageState} state @returns {Snapshot} */
const snapshotOf = ({ request, pinned, concept, detours, view }) => ({
  request,
  pinned,
  concept,
  detours,
  side: view?.side,
});

export class UndoHistory {
  /** @type {Snapshot[]} */ #undo = JSON.parse(memory[HISTORY] ?? "[]");
  /** @type {Snapshot[]} */ #redo = [];
  #last = { burst: "", time: 0 };

  /**
   * Takes one action's events, and any selections before them, from the queue. Sent apart, they can be undone apart.
   * @param {(ServerEvent | Undo)[]} queue @param {PageState | null} current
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

  /** @param {Undo} event @param {PageState | null} current @returns {ServerEvent[]} */
  #travel({ redo }, current) {
    const snapshot = (redo ? this.#redo : this.#undo).pop();
    if (!snapshot || !current) return [];
    const { request, pinned, concept, detours = [], side = 0 } = snapshot;
    const crossesDetour = JSON.stringify(detours) !== JSON.stringify(current.detours); // which clears the selection
    const values = { request, pinned, concept, "view.side": side, ...(crossesDetour && { detours }) };
    (redo ? this.#undo : this.#redo).push(snapshotOf(current));
    this.#last.burst = "";
    this.#save();
    return [{ do: "set", values }];
  }

  /** When the tab passes to another account. */
  clear() {
    this.#undo = [];
    this.#redo = [];
    delete memory[HISTORY];
  }

  #save() {
    try {
      memory[HISTORY] = JSON.stringify(this.#undo.slice(-KEPT_OVER_RELOAD));
    } catch {
      delete memory[HISTORY]; // too large to keep over a reload
    }
  }

  /** @param {ServerEvent[]} events @param {PageState} from @param {PageState} to */
  record(events, from, to) {
    const [before, after] = [from, to].map(snapshotOf);
    const action = events.find((event) => event.do !== "select");
    if (!action || JSON.stringify(before) === JSON.stringify({ ...after, side: before.side })) return;
    const burst = action.do === "bind" && IN_BURSTS.includes(action.field) ? action.field : "";
    const continuesBurst = burst && burst === this.#last.burst && Date.now() - this.#last.time < PAUSE_MS;
    if (!continuesBurst && !continuesStroke(action)) this.#undo.push(before);
    this.#redo = [];
    this.#last = { burst, time: Date.now() };
    this.#save();
  }
}
