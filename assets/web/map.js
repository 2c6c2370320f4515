// The heads on the map of the model: a small picture of each, which selects it.
/** @import { Tiles } from "./protocol" */
/** @import { Chooser } from "./connection.js" */
/** @import { Look } from "./scene.js" */
import { imageOf, inTheme, isDark, levelOf } from "./colours.js";
import { clamp, make } from "./dom.js";
import { levelsOf } from "./scene.js";

const GAP = 2; // pixels between tiles
/** @type {Record<string, [number, number]>} */
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, 0], ArrowDown: [-1, 0] };

/** @type {WeakMap<HTMLElement, MapWidget>} */
const mapWidgets = new WeakMap();

/** @param {HTMLElement} box @param {Look} look @param {Chooser} connection */
export function drawMap(box, look, connection) {
  const widget = mapWidgets.get(box) ?? new MapWidget(box, look, connection);
  mapWidgets.set(box, widget);
  widget.draw(look);
}

/** @param {HTMLElement} box @param {Look} look */
export function drawLegend(box, { tiles: { scale } }) {
  const stops = inTheme(scale.stops);
  const shown = JSON.stringify({ ...scale, stops });
  if (box.dataset.scale === shown) return;
  box.dataset.scale = shown;
  const bar = make("i");
  bar.style.background = `linear-gradient(90deg, ${stops.map(([at, colour]) => `${colour} ${100 * at}%`)})`;
  const [low, high] = [scale.low, scale.high].map((end) => make("span", { textContent: rounded(end) }));
  const ends = make("span", { className: "shades" });
  ends.append(low, bar, high);
  box.replaceChildren(make("span", { textContent: scale.title }), ends);
}

/** @param {number} value */
const rounded = (value) => String(Number(value.toPrecision(3))).replace("-", "−");

class MapWidget {
  canvas = make("canvas", { ariaHidden: "true" });
  /** In the order of the lists in `Tiles`. @type {HTMLElement[]} */ cells = [];
  /** @type {Tiles | null} */ shown = null;
  surroundings = ""; // all but the tiles that the painting depends on

  /** @param {HTMLElement} box @param {Look} look @param {Chooser} connection */
  constructor(box, look, connection) {
    this.box = box;
    this.look = look;
    this.connection = connection;
    box.addEventListener("click", ({ target }) => {
      const index = this.cells.indexOf(/** @type {HTMLElement} */ (target));
      if (index < 0) return;
      const { heads } = this.look.tiles;
      this.select(Math.floor(index / heads), index % heads);
      this.activate();
    });
    box.addEventListener("keydown", (press) => {
      const move = MOVES[press.key];
      const { tiles } = this.look;
      const { selection } = this.connection; // not the drawn one, as quick keys can outrun the drawing
      if (move)
        this.select(clamp(selection.layer + move[0], tiles.layers), clamp(selection.head + move[1], tiles.heads));
      else if (press.key === "Enter" || press.key === " ") this.activate();
      else return;
      press.preventDefault();
    });
  }

  /** @param {number} layer @param {number} head */
  select(layer, head) {
    this.connection.send({ do: "select", layer, head });
  }

  activate() {
    if (this.look.tiles.click_knocks_out) this.connection.send({ do: "knock_out", part: "head" });
  }

  /** @param {Look} look */
  draw(look) {
    const { tiles, selection } = look;
    this.look = look;
    if (tiles !== this.shown) this.setCells(tiles);
    const surroundings = String([innerWidth, isDark()]);
    if (tiles !== this.shown || surroundings !== this.surroundings) this.paint(tiles);
    this.shown = tiles;
    this.surroundings = surroundings;
    const chosen = selection.layer * tiles.heads + selection.head;
    for (const [index, cell] of this.cells.entries()) {
      const isChosen = String(selection.mean ? Math.floor(index / tiles.heads) === selection.layer : index === chosen);
      if (cell.ariaSelected !== isChosen) cell.ariaSelected = isChosen;
    }
    this.box.setAttribute("aria-activedescendant", this.cells[chosen].id);
  }

  /** @param {Tiles} tiles */
  setCells({ layers, heads, names, marks, values, knocked_out }) {
    if (layers !== this.shown?.layers || heads !== this.shown.heads) {
      this.cells = names.map((_, index) => {
        const layer = Math.floor(index / heads);
        const cell = make("span", { id: `head-${layer}-${index % heads}`, role: "option" });
        Object.assign(cell.dataset, { layer, head: index % heads });
        cell.style.gridArea = `${layers - layer} / ${(index % heads) + 1}`;
        return cell;
      });
      this.box.replaceChildren(this.canvas, ...this.cells);
    }
    for (const [index, cell] of this.cells.entries()) {
      const value = values?.[index];
      const title = value == null ? names[index] : `${names[index]}: ${value.toFixed(4)}`;
      if (cell.title !== title) cell.title = title;
      if (cell.dataset.mark !== marks[index]) cell.dataset.mark = marks[index];
      cell.toggleAttribute("data-out", knocked_out.includes(index));
    }
  }

  /** @param {Tiles} tiles */
  async paint(tiles) {
    const { layers, heads } = tiles;
    const { picture, size } = await pixelsOf(tiles);
    if (tiles !== this.shown) return;
    const side = (this.box.clientWidth / heads) * devicePixelRatio;
    const inner = Math.round(side - GAP * devicePixelRatio);
    this.canvas.width = Math.round(side * heads);
    this.canvas.height = Math.round(side * layers);
    const pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d", { willReadFrequently: true }));
    pen.imageSmoothingEnabled = size > inner;
    for (let index = 0; index < layers * heads; index++) {
      const x = Math.round((index % heads) * side + (side - inner) / 2);
      const y = Math.round((layers - 1 - Math.floor(index / heads)) * side + (side - inner) / 2);
      pen.drawImage(picture, 0, index * size, size, size, x, y, inner, inner);
    }
  }
}

/** Every tile in one column, a pixel for each number. @param {Tiles} tiles */
async function pixelsOf(tiles) {
  const { values, scale } = tiles;
  const size = values ? 1 : tiles.size;
  const level = (/** @type {number | null} */ value) =>
    levelOf(((value ?? Number.NaN) - scale.low) / (scale.high - scale.low));
  const image = imageOf(values ? Uint8Array.from(values, level) : await levelsOf(tiles), size, inTheme(scale.stops));
  const picture = new OffscreenCanvas(image.width, image.height);
  picture.getContext("2d", { willReadFrequently: true })?.putImageData(image, 0, 0);
  return { picture, size };
}
