// Turns clicks, drags and keys on a chart into events, and marks its chosen cell.
/** @import { Chooser } from "./connection.js" */
/** @import { Look } from "./scene.js" */
import { behaviourOf, clamp, make } from "./dom.js";

/** A column and a row. @typedef {number[]} Cell */

/** To the right, and up the screen. @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
/** @type {Record<string, number>} */
const ZOOMS = { "+": 0.5, "=": 0.5, "-": 2 };
export const DOUBLE_CLICK_MS = 400;
const AXES = ["xaxis", "yaxis"];

export class ChartInput {
  /** @type {Cell | undefined} */ cursor;
  /** The row of the selected token. @type {number | undefined} */ row;
  marked = ""; // what the page last said that the cursor is
  cursorMark = make("i", { className: "cursor" });
  rowMark = make("i", { className: "cursor row-mark" });
  waitingClick = 0;

  /** @param {HTMLElement} box @param {HTMLElement & { layout?: any }} plot @param {Chooser} connection */
  constructor(box, plot, connection) {
    this.box = box;
    this.plot = plot;
    this.connection = connection;
    box.append(this.rowMark, this.cursorMark);
    box.addEventListener("pointerdown", (event) => this.press(event), true);
    box.addEventListener("keydown", (press) => this.key(press));
    if (behaviourOf(box).of_head) box.addEventListener("wheel", (turn) => this.turnWheel(turn));
  }

  /** The layout as Python sent it, before any zoom. */
  get whole() {
    return JSON.parse(behaviourOf(this.box).figure ?? "{}").layout;
  }

  get pick() {
    return behaviourOf(this.box).pick;
  }

  /** After each drawing. @param {Look | null} look */
  refresh(look) {
    const { pick } = this;
    const { layer, head } = this.connection.selection;
    const isOfHeads = pick?.action === "head" || pick?.action === "knock_out";
    const at = isOfHeads ? [clamp(head, pick.columns), clamp(layer, pick.rows)] : pick?.at;
    if (String(at) !== this.marked) this.cursor = at;
    this.marked = String(at);
    const token = behaviourOf(this.box).of_head ? look?.selection.token : undefined;
    this.row = look?.maps.members.findIndex((tokens) => token !== undefined && tokens.includes(token));
    this.placeMarks();
  }

  /** Once Plotly has drawn the chart. @param {Plotly.PlotlyHTMLElement} plot */
  listenTo(plot) {
    plot.on("plotly_doubleclick", () => this.pick?.action !== "paint" && this.leaveZoom());
    plot.on("plotly_click", ({ points: [{ customdata }] }) => {
      if (this.pick?.by_points && customdata) this.choose(Object(customdata));
    });
  }

  placeMarks() {
    if (!this.plot.layout) return;
    this.cursorMark.hidden = true;
    this.rowMark.hidden = true;
    if (this.cursor && this.pick?.action === "take_out" && this.pick.rows === 1) {
      this.mark(this.cursorMark, [this.cursor[0], -Infinity], [this.cursor[0], Infinity]);
    } else if (this.cursor && !this.pick?.by_points) this.mark(this.cursorMark, this.cursor, this.cursor);
    if (this.row !== undefined && this.row >= 0) this.mark(this.rowMark, [0, this.row], [Infinity, this.row]);
  }

  /** Outlines a block of cells, as far as it is in view. @param {HTMLElement} mark @param {Cell} corner @param {Cell} opposite */
  mark(mark, corner, opposite) {
    const { margin, xaxis, yaxis, width, height } = this.plot.layout;
    const { l, r, t, b } = margin;
    const [left, right] = xaxis.range;
    const [bottom, top] = yaxis.range;
    const within = (/** @type {number} */ share) => Math.max(0, Math.min(1, share));
    const [columns, rows] = corner.map((at, axis) => [
      Math.min(at, opposite[axis]) - 0.5,
      Math.max(at, opposite[axis]) + 0.5,
    ]);
    const xs = columns.map((x) => l + within((x - left) / (right - left)) * (width - l - r));
    const ys = rows.map((y) => t + within((top - y) / (top - bottom)) * (height - t - b));
    mark.hidden = xs[0] === xs[1] || ys[0] === ys[1];
    mark.style.cssText = `left: ${xs[0]}px; top: ${Math.min(...ys)}px; width: ${xs[1] - xs[0]}px; height: ${Math.abs(ys[1] - ys[0])}px`;
  }

  /** @param {Cell} cell */
  choose([column, row]) {
    const { action, tokens = [], columns = 0, first_patch } = this.pick ?? {};
    const token = first_patch === undefined ? column : first_patch + row * columns + column;
    if (action === "paint") this.connection.send({ do: "paint", cells: [[row, column]], first: true });
    else if (action === "cell") this.connection.send({ do: "select_cell", query: tokens[row], key: tokens[column] });
    else if (action === "take_out") this.connection.send({ do: "set", values: { "view.without": [token] } });
    else if (action === "token") this.connection.send({ do: "select", token });
    else if (action === "confusion") this.connection.send({ do: "confusion", true: row, predicted: column });
    else if (action === "example") this.connection.send({ do: "open_example", row: column });
    else if (action === "first_heads") this.connection.send({ do: "knock_out_first", count: column });
    else this.connection.send({ do: "select", layer: row, head: column });
    if (action === "cell") this.box.dispatchEvent(new CustomEvent("reveal", { bubbles: true, detail: "cell-steps" }));
    if (action === "knock_out") this.connection.send({ do: "knock_out", part: "head", layer: row, index: column });
  }

  /** @param {MouseEvent} event */
  cellAt({ clientX, clientY }) {
    const area = /** @type {Element} */ (this.box.querySelector(".nsewdrag")).getBoundingClientRect();
    const shares = [(clientX - area.left) / area.width, (area.bottom - clientY) / area.height];
    const [x, y] = AXES.map((name, axis) => {
      const [from, to] = this.plot.layout[name].range;
      return from + (to - from) * shares[axis];
    });
    return { cell: this.onChart([x, y]), isInside: shares.every((share) => share >= 0 && share <= 1) };
  }

  /** @param {number[]} point @returns {Cell} */
  onChart([x, y]) {
    return [clamp(x, this.pick?.columns ?? 1), clamp(y, this.pick?.rows ?? 1)];
  }

  /** @param {PointerEvent} down */
  press(down) {
    const { pick } = this;
    if (!this.plot.layout || !pick || pick.by_points || down.button || !this.cellAt(down).isInside) return;
    this.box.focus({ preventScroll: true }); // Plotly would leave the focus where it was
    let last = this.cellAt(down).cell;
    /** @param {PointerEvent} move */
    const stroke = (move) => {
      const next = this.cellAt(move).cell;
      const steps = Math.max(Math.abs(next[0] - last[0]), Math.abs(next[1] - last[1]));
      const along = (/** @type {number} */ axis, /** @type {number} */ step) =>
        Math.round(last[axis] + ((next[axis] - last[axis]) * step) / steps);
      /** @type {[number, number][]} */
      const [first, ...rest] = Array.from({ length: steps }, (_, step) => [along(1, step + 1), along(0, step + 1)]);
      if (first) this.connection.send({ do: "paint", cells: [first, ...rest], first: false });
      last = next;
    };
    /** @param {PointerEvent} up */
    const release = (up) => {
      const isClick = up.type === "pointerup" && Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 6;
      if (isClick && pick.action !== "paint") this.click(last);
      held.abort();
    };
    // On the window, because Plotly covers the page while a button is down.
    const held = new AbortController();
    addEventListener("pointerup", release, { signal: held.signal });
    addEventListener("pointercancel", release, { signal: held.signal });
    if (pick.action !== "paint") return;
    addEventListener("pointermove", stroke, { signal: held.signal });
    this.choose(last);
  }

  /** On a zoomed chart a click waits, as it may be half of the double click that leaves the zoom. @param {Cell} cell */
  click(cell) {
    const { whole } = this;
    const isZoomed = AXES.some(
      (name) => whole[name].range && String(whole[name].range) !== String(this.plot.layout[name].range),
    );
    if (this.waitingClick) {
      clearTimeout(this.waitingClick);
      this.waitingClick = 0;
    } else if (isZoomed) {
      this.waitingClick = window.setTimeout(() => {
        this.waitingClick = 0;
        this.choose(cell);
      }, DOUBLE_CLICK_MS);
    } else this.choose(cell);
  }

  /** Plotly's own reset would go back to the axes of the first text that it drew. */
  leaveZoom() {
    const { whole } = this;
    const changes = AXES.map((name) =>
      whole[name].range ? [`${name}.range`, whole[name].range] : [`${name}.autorange`, whole[name].autorange ?? true],
    );
    Plotly.relayout(this.plot, Object.fromEntries(changes));
  }

  /** A drag on a painter paints, so on a large one the wheel zooms. @param {WheelEvent} turn */
  turnWheel(turn) {
    if (this.pick?.action !== "paint" || this.pick.columns <= 32 || !this.plot.layout) return;
    turn.preventDefault();
    this.changeView(turn.deltaY > 0 ? 1.25 : 0.8, [0, 0], this.cellAt(turn).cell);
  }

  /** @param {KeyboardEvent} press */
  key(press) {
    if (press.ctrlKey || press.metaKey || !this.plot.layout) return;
    const arrow = ARROWS[press.key];
    const hasCursor = this.pick && this.pick.action !== "example" && this.pick.action !== "first_heads";
    if (ZOOMS[press.key]) this.changeView(ZOOMS[press.key]);
    else if (arrow && hasCursor) this.moveCursor(arrow);
    else if (arrow) this.changeView(1, arrow);
    else if (hasCursor && (press.key === "Enter" || press.key === " ")) this.choose(this.cursor ?? [0, 0]);
    else return;
    press.preventDefault();
  }

  /** @param {[number, number]} arrow */
  moveCursor([right, up]) {
    const [bottom, top] = this.plot.layout.yaxis.range;
    const [x, y] = this.cursor ?? [0, Math.max(this.row ?? 0, 0)];
    this.cursor = this.onChart(this.cursor ? [x + right, y + (top > bottom ? up : -up)] : [x, y]);
    if (this.pick?.action === "head") this.choose(this.cursor);
    this.placeMarks();
    if (this.cursorMark.hidden && !this.pick?.by_points) this.changeView(1);
  }

  /** Zooms about a cell, or moves by a quarter of the view. @param {number} factor */
  changeView(factor, shift = [0, 0], about = this.cursor) {
    const { whole } = this;
    /** @type {Record<string, number[]>} */
    const ranges = {};
    for (const [axis, name] of AXES.entries()) {
      if (whole[name].fixedrange) continue;
      const [from, to] = this.plot.layout[name].range;
      const [low, high] = [...(whole[name].range ?? [-Infinity, Infinity])].sort((a, b) => a - b);
      const half = Math.min(Math.max(Math.abs(to - from) * factor, whole[name].range ? 1 : 0), high - low) / 2;
      const wanted = about?.[axis] ?? (from + to) / 2 + (shift[axis] * (to - from)) / 4;
      const middle = Math.max(low + half, Math.min(high - half, wanted));
      ranges[`${name}.range`] = to > from ? [middle - half, middle + half] : [middle + half, middle - half];
    }
    Plotly.relayout(this.plot, ranges);
  }
}
