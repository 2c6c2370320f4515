// Turns clicks, drags and keys on a chart into events, and marks its chosen cell.
/** @import { Connection } from "./connection.js" */
/** @import { Look } from "./picture.js" */
import { behaviourOf, clamp, make } from "./dom.js";
import { HeadCells } from "./head_cells.js";

/** A column and a row. @typedef {number[]} Cell */

/** To the right, and up the screen. @type {Record<string, [number, number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
/** @type {Record<string, number>} */
const ZOOMS = { "+": 0.5, "=": 0.5, "-": 2 };
const AXES = ["xaxis", "yaxis"];

export class ChartInput {
  /** @type {Cell | undefined} */ cursor;
  /** The row of the selected token. @type {number | undefined} */ row;
  marked = ""; // what the page last said that the cursor is
  cursorMark = make("i", { className: "cursor" });
  rowMark = make("i", { className: "cursor row-mark" });
  isListening = false;
  /** @type {HeadCells | undefined} */ cells;

  /** @param {HTMLElement} box @param {HTMLElement & { layout?: any }} plot @param {Connection} connection */
  constructor(box, plot, connection) {
    this.box = box;
    this.plot = plot;
    this.connection = connection;
    box.append(this.rowMark, this.cursorMark);
    box.addEventListener("pointerdown", (event) => this.press(event), true);
    box.addEventListener("keydown", (press) => this.key(press));
  }

  get pick() {
    return behaviourOf(this.box).pick;
  }

  headCells() {
    this.cells ??= new HeadCells(this.box);
    return this.cells;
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
    if (this.isListening || !("on" in this.plot)) return;
    this.isListening = true;
    const plot = /** @type {Plotly.PlotlyHTMLElement} */ (/** @type {unknown} */ (this.plot));
    plot.on("plotly_relayout", () => this.placeMarks());
    plot.on("plotly_click", ({ points }) => this.pick?.by_points && this.choose(Object(points[0].customdata)));
  }

  placeMarks() {
    const { layout } = this.plot;
    if (!layout) return;
    this.cells?.place(layout);
    const { l, r, t, b } = layout.margin;
    const [left, right] = layout.xaxis.range ?? [];
    const [bottom, top] = layout.yaxis.range ?? [];
    const within = (/** @type {number} */ share) => Math.max(0, Math.min(1, share));
    /** @param {HTMLElement} mark @param {number} from @param {number} to @param {number} row */
    const place = (mark, from, to, row) => {
      const xs = [from - 0.5, to + 0.5].map((x) => l + within((x - left) / (right - left)) * (layout.width - l - r));
      const ys = [row - 0.5, row + 0.5].map((y) => t + within((top - y) / (top - bottom)) * (layout.height - t - b));
      mark.hidden = xs[0] === xs[1] || ys[0] === ys[1];
      mark.style.cssText = `left: ${xs[0]}px; top: ${Math.min(...ys)}px; width: ${xs[1] - xs[0]}px; height: ${Math.abs(ys[1] - ys[0])}px`;
    };
    this.cursorMark.hidden = true;
    this.rowMark.hidden = true;
    if (this.cursor && !this.pick?.by_points) place(this.cursorMark, this.cursor[0], this.cursor[0], this.cursor[1]);
    if (this.row !== undefined && this.row >= 0) place(this.rowMark, left, right, this.row);
  }

  /** @param {Cell} cell */
  choose([column, row]) {
    const { action, tokens = [] } = this.pick ?? {};
    if (action === "paint") this.connection.send({ do: "paint", cells: [[row, column]], first: true });
    else if (action === "cell") this.connection.send({ do: "select_cell", query: tokens[row], key: tokens[column] });
    else this.connection.send({ do: "select", layer: row, head: column });
    if (action === "knock_out") this.connection.send({ do: "knock_out", part: "head", layer: row, index: column });
  }

  /** @param {PointerEvent} event */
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
    if (!pick || pick.by_points || down.button || !this.cellAt(down).isInside) return;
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
      if (isClick && pick.action !== "paint") this.choose(last);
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

  /** @param {KeyboardEvent} press */
  key(press) {
    if (press.ctrlKey || press.metaKey) return;
    const arrow = ARROWS[press.key];
    if (ZOOMS[press.key]) this.changeView(ZOOMS[press.key], [0, 0]);
    else if (arrow && this.pick) this.moveCursor(arrow);
    else if (arrow) this.changeView(1, arrow);
    else if (this.pick && (press.key === "Enter" || press.key === " ")) this.choose(this.cursor ?? [0, 0]);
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
    if (this.cursorMark.hidden && !this.pick?.by_points) this.changeView(1, [0, 0]);
  }

  /** Zooms about the cursor, or moves by a quarter of the view. @param {number} factor @param {number[]} shift */
  changeView(factor, shift) {
    const whole = JSON.parse(behaviourOf(this.box).figure ?? "{}").layout;
    /** @type {Record<string, number[]>} */
    const ranges = {};
    for (const [axis, name] of AXES.entries()) {
      if (whole[name].fixedrange) continue;
      const [from, to] = this.plot.layout[name].range;
      const [low, high] = [...(whole[name].range ?? [-Infinity, Infinity])].sort((a, b) => a - b);
      const half = Math.min(Math.abs(to - from) * factor, high - low) / 2;
      const wanted = this.cursor?.[axis] ?? (from + to) / 2 + (shift[axis] * (to - from)) / 4;
      const middle = Math.max(low + half, Math.min(high - half, wanted));
      ranges[`${name}.range`] = to > from ? [middle - half, middle + half] : [middle + half, middle - half];
    }
    Plotly.relayout(this.plot, ranges);
  }
}
