// The cells of the selected head's chart. Plotly draws the axes and the scale, but takes too long over a new head.
/** @import { HeadMap, Scale } from "./protocol" */
import { imageOf, levelOf } from "./colours.js";
import { make } from "./dom.js";
import { weightsOf } from "./picture.js";

export class HeadCells {
  canvas = make("canvas");
  area = make("span", { className: "cells" });
  hint = make("output", { className: "cell-hint", hidden: true, ariaHidden: "true" });
  /** @type {Float32Array[]} */ rows = [];
  /** @type {string[]} */ labels = [];

  /** @param {HTMLElement} box */
  constructor(box) {
    this.box = box;
    this.area.append(this.canvas);
    box.prepend(this.area);
    box.append(this.hint);
    box.addEventListener("pointermove", (event) => this.showWeightAt(event));
    box.addEventListener("pointerleave", () => this.hint.toggleAttribute("hidden", true));
  }

  /** @param {HeadMap} head @param {string[]} labels @param {number} top @param {Scale["stops"]} stops */
  paint(head, labels, top, stops) {
    this.rows = weightsOf(head);
    this.labels = labels;
    this.hint.hidden = true;
    const size = this.rows.length;
    const levels = new Uint8Array(size * size);
    for (const [query, row] of this.rows.entries()) {
      for (let key = 0; key < size; key++) levels[query * size + key] = levelOf(row[key] / top);
    }
    Object.assign(this.canvas, { width: size, height: size });
    this.canvas.getContext("2d", { willReadFrequently: true })?.putImageData(imageOf(levels, size, stops), 0, 0);
  }

  /** Between the axes, as they are zoomed. @param {any} layout */
  place({ margin, xaxis, yaxis }) {
    const [left, right] = xaxis.range;
    const [bottom, top] = yaxis.range;
    const percent = (/** @type {number} */ cells, /** @type {number} */ shown) => `${(100 * cells) / shown}%`;
    this.area.style.inset = `${margin.t}px ${margin.r}px ${margin.b}px ${margin.l}px`;
    Object.assign(this.canvas.style, {
      left: percent(-0.5 - left, right - left),
      width: percent(this.rows.length, right - left),
      top: percent(-0.5 - top, bottom - top),
      height: percent(this.rows.length, bottom - top),
      imageRendering: right - left > 256 ? "auto" : "pixelated", // with less than a pixel each, cells would be skipped
    });
  }

  /** @param {PointerEvent} event */
  showWeightAt({ clientX, clientY, target }) {
    const whole = this.canvas.getBoundingClientRect();
    const key = Math.floor(((clientX - whole.left) / whole.width) * this.rows.length);
    const query = Math.floor(((clientY - whole.top) / whole.height) * this.rows.length);
    const weight = this.rows[query]?.[key] ?? Number.NaN;
    this.hint.hidden = Number.isNaN(weight) || !(target instanceof Element && target.matches(".nsewdrag"));
    if (this.hint.hidden) return;
    const { left, top, width } = this.box.getBoundingClientRect();
    this.hint.textContent = `${this.labels[query]} → ${this.labels[key]}\n${weight.toFixed(4)}`;
    this.hint.style.cssText = `left: ${clientX - left}px; top: ${clientY - top}px`;
    this.hint.toggleAttribute("data-to-left", clientX - left > width / 2);
  }
}
