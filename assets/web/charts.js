// Draws the figures that Python describes, in the page's colours and at the size that they get.
/** @import { Chooser } from "./connection.js" */
/** @import { Look } from "./scene.js" */
import { ChartInput, DOUBLE_CLICK_MS } from "./chart_input.js";
import {
  fitLabels,
  fitMargins,
  heightForLabels,
  keepCellsSquare,
  ORDINARY_SENTENCE,
  placeTitles,
} from "./chart_layout.js";
import { inTheme, isDark } from "./colours.js";
import { behaviourOf, make, setStale } from "./dom.js";
import { weightsOf } from "./scene.js";
import { routeTo } from "./server.js";

/** Plotly's own types do not know all that its Python side writes. @typedef {{ data: any[], layout: any }} Figure */
/**
 * @typedef {object} Chart
 * @property {HTMLElement & { layout?: any }} plot
 * @property {ChartInput} input
 * @property {string} figure
 * @property {string} surroundings
 * @property {Look | null} look
 */

const CONFIG = {
  displayModeBar: false,
  showTips: false,
  showAxisDragHandles: false,
  doubleClick: /** @type {const} */ (false), // `ChartInput` leaves the zoom
  doubleClickDelay: DOUBLE_CLICK_MS,
};

/** @type {WeakMap<HTMLElement, Chart>} */
export const charts = new WeakMap();

/** @type {Promise<unknown> | undefined} */
let plotlyLoaded;

/** Plotly takes a while to start, so it is loaded after the sentence and the map are drawn. A notebook's view brings its own. */
export function loadPlotly() {
  if ("Plotly" in window) return;
  plotlyLoaded ??= new Promise((onload, onerror) => {
    document.head.append(Object.assign(make("script", { src: routeTo("plotly.js") }), { onload, onerror }));
  }).catch((error) => {
    plotlyLoaded = undefined; // so that the next chart tries again
    throw error;
  });
  return plotlyLoaded;
}

/** @param {HTMLElement} box @param {Look | null} look @param {Chooser} connection */
export async function drawChart(box, look, connection) {
  await loadPlotly();
  const { figure, of_head } = behaviourOf(box);
  if (!figure || (of_head && !look?.head) || !box.isConnected || box.parentElement?.closest("[inert]")) return;
  const chart = charts.get(box) ?? newChart(box, connection);
  const isCurrent = isDrawn(box, look);
  Object.assign(chart, { figure, look: of_head ? look : null });
  setStale(box, false);
  if (!isCurrent || chart.surroundings !== surroundingsOf(box, chart.look)) await render(box, chart);
  chart.input.refresh(look);
}

/** Whether the chart shows the numbers that it now has. @param {HTMLElement} box @param {Look | null} look */
export function isDrawn(box, look) {
  const { figure, of_head } = behaviourOf(box);
  const chart = charts.get(box);
  if (!chart || chart.figure !== figure) return false;
  const [drawn, wanted] = [chart.look?.head, look?.head];
  return !of_head || (drawn?.weights === wanted?.weights && drawn?.unit === wanted?.unit && drawn?.top === wanted?.top);
}

/** All but its figure that a drawing depends on. @param {HTMLElement} box @param {Look | null} look */
function surroundingsOf(box, look) {
  const { pick } = behaviourOf(box);
  return JSON.stringify([isDark(), box.clientWidth, box.clientHeight, pick?.action, pick?.crossed, labelledRow(look)]);
}

/** The selected token's row, in a head with too many rows to label them all. @param {Look | null} look */
function labelledRow(look) {
  if (!look || look.maps.labels.length <= ORDINARY_SENTENCE) return undefined;
  return look.maps.members.findIndex((tokens) => tokens.includes(look.selection.token));
}

/** @param {HTMLElement} box @param {Chooser} connection @returns {Chart} */
function newChart(box, connection) {
  const plot = box.appendChild(make("div"));
  const chart = { plot, input: new ChartInput(box, plot, connection), figure: "", surroundings: "", look: null };
  charts.set(box, chart);
  return chart;
}

/** @param {HTMLElement} box @param {Chart} chart */
async function render(box, chart) {
  const figure = figureOf(chart);
  const { data, layout } = figure;
  styleForPage(figure, box);
  fitMargins(figure);
  placeTitles(layout);
  box.style.setProperty("--labels-height", `${heightForLabels(layout)}px`);
  layout.height = box.clientHeight;
  keepCellsSquare(layout);
  fitLabels(figure, labelledRow(chart.look));
  chart.surroundings = surroundingsOf(box, chart.look);
  const isFirst = !chart.plot.layout;
  const plot = await Plotly.react(chart.plot, data, layout, CONFIG);
  if (!isFirst) return;
  chart.input.listenTo(plot);
  plot.on("plotly_relayout", () => render(box, chart).then(() => chart.input.placeMarks())); // a zoom changes the labels
}

/** With the selected head filled in, and zoomed as it is on the screen. @param {Chart} chart @returns {Figure} */
export function figureOf({ figure, look, input, plot }) {
  const { data, layout } = JSON.parse(figure);
  if (look?.head) {
    const { head, maps } = look;
    Object.assign(data[0], { z: weightsOf(head), zmax: head.top, zhoverformat: `.${maps.decimals}f` });
    Object.assign(layout.title, { text: head.title, subtitle: { text: head.caption } });
  }
  layout.uirevision = JSON.stringify([layout.xaxis.range, layout.yaxis.range]); // the zoom lasts while the tokens do
  for (const name of layout.uirevision === plot.layout?.uirevision ? ["xaxis", "yaxis", "yaxis2"] : []) {
    const shown = plot.layout[name];
    if (layout[name] && !layout[name].fixedrange && shown?.range && !shown.autorange) {
      Object.assign(layout[name], { range: [...shown.range], autorange: false });
    }
  }
  const line = { color: "#ff5c39", width: 2.5 };
  layout.shapes = (input.pick?.crossed ?? []).flatMap(([x, y]) =>
    [0.5, -0.5].map((slope) => ({ type: "line", line, x0: x - 0.5, x1: x + 0.5, y0: y - slope, y1: y + slope })),
  );
  return { data, layout };
}

/** @param {Figure} figure @param {HTMLElement} box */
function styleForPage({ data, layout }, box) {
  const { pick } = behaviourOf(box);
  const dark = isDark();
  for (const trace of data) trace.colorscale &&= inTheme(trace.colorscale);
  const grid = { gridcolor: dark ? "#2b3342" : "#e7eaf0", linecolor: "transparent" };
  const scrollsByTouch = matchMedia("(pointer: coarse)").matches && (pick?.columns ?? 0) <= 32;
  Object.assign(layout, {
    title: undefined, // the page sets it as text, which can wrap
    width: box.clientWidth,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: layout.plot_bgcolor ?? "rgba(0,0,0,0)",
    font: { ...layout.font, color: dark ? "#c9d1de" : "#3b4456" },
    hoverlabel: { bgcolor: dark ? "#2b3342" : "#ffffff", font: { color: dark ? "#ffffff" : "#1b2230" } },
    template: { layout: { xaxis: grid, yaxis: grid } },
    dragmode: scrollsByTouch || pick?.action === "paint" ? false : "zoom",
  });
}
