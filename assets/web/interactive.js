// The sentence, the map and the selected head, with no server: every number is in the document.
// Python joins this file and all that it imports into one script, so no two of them may share a top-level name.
/** @import { HeadMap, Pick as CellPick, Selection, ServerEvent, Undo } from "./protocol" */
/** @import { Look, WholeScene } from "./scene.js" */
import { drawChart } from "./charts.js";
import { all, make, patch, setText } from "./dom.js";
import { drawLegend, drawMap } from "./map.js";
import { followHeight, followTheme } from "./notebook_frame.js";
import { startOwnPlotly } from "./own_plotly.js";
import { inflate, lookAt, weightsOf } from "./scene.js";
import { drawSentence, scrollToToken } from "./sentence.js";

/**
 * @typedef {object} Answer
 * @property {number | null} position
 * @property {string} title
 * @property {string} hint
 * @property {{ label: string, value: string, share: number }[]} guesses
 */
/**
 * What `views/interactive_numbers.py` writes.
 * @typedef {object} Numbers
 * @property {WholeScene} scene
 * @property {Selection} opening
 * @property {Answer[]} answers
 * @property {string} figure
 * @property {string} chart_keys
 */

const TILE_SIDES = { least: 8, most: 140 }; // pixels
const MAP_HEIGHT = 384; // pixels; a deep model's map is taller, so that its layers' numbers fit
const AXIS_ROOM = 72; // pixels, for the layers' numbers and the card's padding

/** @param {string} selector */
const one = (selector) => all(document, selector)[0];

/** Stands where the page has its connection, and answers each event by itself. */
class InteractiveView {
  earlyTokens = null;
  /** The chosen cell's column and row. @type {number[] | undefined} */ cell;

  /** @param {Numbers} numbers */
  constructor(numbers) {
    this.numbers = numbers;
    this.selection = numbers.opening;
  }

  /** @param {ServerEvent | Undo} event */
  send(event) {
    if (event.do === "select") {
      const { layer, head, token, mean } = this.selection;
      this.selection = {
        layer: event.layer ?? layer,
        head: event.head ?? head,
        token: event.token ?? token,
        mean: mean && event.head === undefined,
      };
      if (this.selection.token !== token) this.cell = undefined;
    } else if (event.do === "select_cell") {
      this.selection = { ...this.selection, token: event.query };
      const { members } = this.numbers.scene.maps;
      this.cell = [event.key, event.query].map((token) => members.findIndex((tokens) => tokens.includes(token)));
    }
    this.draw();
  }

  async draw() {
    const { selection } = this;
    const look = lookAt(this.numbers.scene, selection);
    if (!look?.head) return;
    await inflate(look.head);
    if (selection !== this.selection || !document.body.clientWidth) return; // overtaken, or in a hidden cell
    for (const element of all(document, "[data-shows]")) {
      setText(element, String(look.head[/** @type {keyof HeadMap} */ (element.dataset.shows)]));
    }
    this.drawAnswer();
    // A figure holds only the parts that were asked for.
    if (one("#tokens")) drawSentence(one("#tokens"), look, this);
    if (one("#map")) {
      fitTiles(look);
      drawMap(one("#tiles"), look, this);
      drawLegend(one("#legend"), look);
    }
    if (one("#chart")) await this.drawHead(look, look.head);
    const isFirst = !document.body.dataset.drawn;
    if (isFirst && one("#tokens") && !one("[data-answer]")) scrollToToken(one("#tokens"), "[data-query]");
    document.body.dataset.drawn = `${selection.layer}.${selection.head}.${selection.token}`;
  }

  /** The selected token's, if it has one. */
  drawAnswer() {
    const { answers } = this.numbers;
    const answer = answers.find(({ position }) => position === this.selection.token) ?? answers[0];
    if (!answer) return;
    const guesses = make("div", { className: "guesses" });
    for (const { label, value, share } of answer.guesses) {
      const guess = guesses.appendChild(make("span", { className: "guess" }));
      guess.append(make("span", { textContent: label }), make("b", { textContent: value }));
      guess.style.setProperty("--share", `${100 * share}%`);
    }
    const hint = answer.hint ? [make("p", { className: "muted", textContent: answer.hint })] : [];
    one("#predictions").replaceChildren(make("h2", { textContent: answer.title }), guesses, ...hint);
  }

  /** @param {Look} look @param {HeadMap} head */
  async drawHead(look, head) {
    const { labels, members, decimals } = look.maps;
    const { figure, chart_keys } = this.numbers;
    /** @type {CellPick} */
    const pick = {
      action: "cell",
      columns: labels.length,
      rows: labels.length,
      tokens: members.map(([first]) => first),
      at: this.cell,
    };
    const attributes = { class: "plot", tabindex: 0, role: "application", "aria-label": chart_keys };
    patch(one("#chart"), [{ tag: "div", attributes, behaviour: { figure, of_head: true, pick }, children: [] }], false);
    const [key, query] = this.cell ?? [];
    const weight = this.cell ? weightsOf(head)[query][key] : Number.NaN;
    setText(one("#cell"), Number.isNaN(weight) ? "" : `${labels[query]} → ${labels[key]}: ${weight.toFixed(decimals)}`);
    await plotlyStarted;
    await drawChart(one(".plot"), look, this);
  }
}

/** @param {WholeScene} scene */
function numberTheMap({ tiles: { layers, heads } }) {
  one("#overview").style.cssText = `--layers: ${layers}; --heads: ${heads}`;
  for (let layer = 0; layer < layers; layer++) {
    const row = make("div", { className: "layer", ariaHidden: "true" });
    row.append(make("span", { className: "index", textContent: String(layer) }));
    one(".layers").prepend(row); // layer 0 is at the bottom
  }
  for (let head = 0; head < heads; head++) one(".head-numbers").append(make("span", { textContent: String(head) }));
}

/** @param {Look} look */
function fitTiles({ tiles: { layers, heads } }) {
  const side = Math.min((one("#map").clientWidth - AXIS_ROOM) / heads, Math.max(MAP_HEIGHT / layers, 14));
  const height = Math.floor(Math.max(TILE_SIDES.least, Math.min(TILE_SIDES.most, side)));
  one("#overview").style.setProperty("--height", `${height}px`);
}

const plotlyStarted = startOwnPlotly();
const view = new InteractiveView(JSON.parse(one("#numbers").textContent));
if (one("#map")) numberTheMap(view.numbers.scene);
followTheme();
const isFigure = document.body.toggleAttribute("data-figure", Boolean(one(".framed")));
if (!isFigure) followHeight(); // a figure fits its frame, and not the other way round
new ResizeObserver(() => requestAnimationFrame(() => view.draw())).observe(document.body);
new MutationObserver(() => view.draw()).observe(document.body, { attributeFilter: ["class"] });
view.draw();
