// Draws the figure of the selected head. It changes with every key and click, and Plotly would take most of that time.
// It keeps a `layout` as Plotly's charts do, so one `ChartInput` serves both kinds.
/** @import { Figure } from "./charts.js" */
/** @import { HeadMaps } from "./protocol" */
import { imageOf, levelOf } from "./colours.js";
import { make, setText } from "./dom.js";

const LABEL_ROOM = 13; // pixels; closer than this, some labels are left out
const SCALE_TICKS = [1, 0.75, 0.5, 0.25, 0];

/** @param {string} className */
const part = (className) => make("span", { className });

export class HeadChart {
  canvas = make("canvas");
  area = part("cells");
  keys = part("keys");
  queries = part("queries");
  scale = part("scale");
  titles = { x: part("title x"), y: part("title y"), scale: part("title z") };
  hint = make("output", { className: "cell-hint", hidden: true });
  /** @type {Float32Array[]} */ rows = [];
  /** @type {string[]} */ labels = [];
  decimals = 0;

  /** @param {HTMLElement & { layout?: any }} plot */
  constructor(plot) {
    this.plot = plot;
    plot.className = "head-chart";
    plot.ariaHidden = "true"; // the sentence gives the same weights as text
    this.area.append(this.canvas);
    plot.append(this.area, this.keys, this.queries, this.scale, ...Object.values(this.titles), this.hint);
    this.area.addEventListener("pointermove", (event) => this.showWeightAt(event));
    this.area.addEventListener("pointerleave", () => this.hint.toggleAttribute("hidden", true));
  }

  /** @param {Figure} figure @param {HeadMaps} maps */
  draw({ data: [heatmap], layout }, { labels, decimals }) {
    const { xaxis, yaxis, margin } = layout;
    if (labels.length === this.labels.length) {
      xaxis.range = this.plot.layout.xaxis.range; // the zoom lasts while the number of tokens does
      yaxis.range = this.plot.layout.yaxis.range;
    }
    this.rows = heatmap.z;
    this.labels = labels;
    this.decimals = decimals;
    this.hint.hidden = true;
    this.plot.layout = layout;
    this.plot.style.inset = `${margin.t}px ${margin.r}px ${margin.b}px ${margin.l}px`;
    this.plot.style.setProperty("--left", `${margin.l}px`);
    this.plot.style.setProperty("--bottom", `${margin.b}px`);
    this.plot.style.setProperty("--slant", `${xaxis.tickangle}deg`);
    setText(this.titles.x, xaxis.title.text);
    setText(this.titles.y, yaxis.title.text);
    this.drawScale(heatmap);
    this.drawCells(heatmap);
    this.place();
  }

  /** @param {any} heatmap */
  drawScale({ colorscale, colorbar, zmax }) {
    const stops = colorscale.map((/** @type {[number, string]} */ [at, colour]) => `${colour} ${100 * at}%`);
    this.scale.style.background = `linear-gradient(to top, ${stops})`;
    setText(this.titles.scale, colorbar.title.text);
    setLabels(
      this.scale,
      "top",
      SCALE_TICKS.map((share) => [String(Number((share * zmax).toPrecision(2))), 1 - share]),
    );
  }

  /** A pixel for each weight. @param {any} heatmap */
  drawCells({ colorscale, zmax }) {
    const size = this.rows.length;
    const levels = new Uint8Array(size * size);
    for (const [query, row] of this.rows.entries()) {
      for (let key = 0; key < size; key++) levels[query * size + key] = levelOf(row[key] / zmax);
    }
    if (this.canvas.width !== size || this.canvas.height !== size)
      Object.assign(this.canvas, { width: size, height: size });
    this.canvas.getContext("2d", { willReadFrequently: true })?.putImageData(imageOf(levels, size, colorscale), 0, 0);
  }

  /** The cells and their labels, as the axes are zoomed. */
  place() {
    const { margin, xaxis, yaxis, width, height } = this.plot.layout;
    const [left, right] = xaxis.range;
    const [bottom, top] = yaxis.range;
    const pixelsHigh = height - margin.t - margin.b;
    Object.assign(this.canvas.style, {
      left: percent((-0.5 - left) / (right - left)),
      width: percent(this.rows.length / (right - left)),
      top: percent((-0.5 - top) / (bottom - top)),
      height: percent(this.rows.length / (bottom - top)),
      imageRendering: bottom - top > pixelsHigh ? "auto" : "pixelated", // or cells under a pixel would be skipped
    });
    setLabels(this.keys, "left", this.labelsWithin(left, right, width - margin.l - margin.r));
    setLabels(this.queries, "top", this.labelsWithin(top, bottom, pixelsHigh));
  }

  /** Each with its share of the way along. @param {number} from @param {number} to @param {number} pixels @returns {[string, number][]} */
  labelsWithin(from, to, pixels) {
    const every = Math.ceil((LABEL_ROOM * (to - from)) / pixels);
    return this.labels.flatMap((label, at) =>
      at >= from && at <= to && at % every === 0 ? [[label, (at - from) / (to - from)]] : [],
    );
  }

  /** @param {PointerEvent} event */
  showWeightAt({ clientX, clientY }) {
    const whole = this.canvas.getBoundingClientRect();
    const key = Math.floor(((clientX - whole.left) / whole.width) * this.rows.length);
    const query = Math.floor(((clientY - whole.top) / whole.height) * this.rows.length);
    const weight = this.rows[query]?.[key] ?? Number.NaN;
    this.hint.hidden = Number.isNaN(weight);
    if (this.hint.hidden) return;
    const { left, top, width } = this.plot.getBoundingClientRect();
    this.hint.textContent = `${this.labels[query]} → ${this.labels[key]}\n${weight.toFixed(this.decimals)}`;
    this.hint.style.cssText = `left: ${clientX - left}px; top: ${clientY - top}px`;
    this.hint.toggleAttribute("data-to-left", clientX - left > width / 2);
  }
}

/** @param {number} share */
const percent = (share) => `${(100 * share).toFixed(3)}%`;

/** @param {HTMLElement} axis @param {"left" | "top"} side @param {[string, number][]} labels */
function setLabels(axis, side, labels) {
  while (axis.children.length > labels.length) axis.lastChild?.remove();
  for (const [index, [text, share]] of labels.entries()) {
    const label = /** @type {HTMLElement} */ (axis.children[index] ?? axis.appendChild(make("span")));
    setText(label, text);
    label.style[side] = percent(share);
  }
}
