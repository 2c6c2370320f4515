// Saves a chart as it is zoomed now, but dark on white and under its title.
/** @import { Figure } from "./charts.js" */
/** @import { SaveImage } from "./protocol" */
import { charts, figureOf, fitLabels, loadPlotly } from "./charts.js";

const PAGE = { width: 720, height: 640, font: 12, scale: 3, lineLength: 92 };
const SLIDE = { width: 1280, height: 720, font: 22, scale: 1.5, lineLength: 100 }; // 1920 by 1080 pixels

/** @param {HTMLElement} box @param {SaveImage["format"]} format */
export function saveChart(box, format) {
  const chart = charts.get(box);
  if (!chart) return;
  const figure = figureOf(chart);
  for (const name of ["xaxis", "yaxis"]) {
    Object.assign(figure.layout[name], { range: chart.plot.layout[name].range, autorange: false });
  }
  return saveFigure(figure, format, box.parentElement?.id ?? "chart");
}

/** @param {Figure} figure @param {SaveImage["format"]} format @param {string} filename */
export async function saveFigure({ data, layout }, format, filename) {
  await loadPlotly();
  const { width, height, font, scale, lineLength } = format === "slide" ? SLIDE : PAGE;
  const title = wrapped(layout.title.text, lineLength * 0.7);
  const caption = wrapped(layout.title.subtitle.text, lineLength);
  const top = font * (2.5 + 1.9 * title.length + 1.3 * caption.length + (layout.showlegend ? 2 : 0));
  Object.assign(layout, {
    font: { ...layout.font, size: font },
    margin: { l: 8 * font, r: 2 * font, t: top, b: 5 * font },
    title: {
      ...layout.title,
      text: title.join("<br>"),
      subtitle: { text: caption.join("<br>"), font: { size: font * 0.95 } },
      y: 1 - (font * (title.length > 1 ? 2.4 : 1.2)) / height,
      yanchor: "top",
    },
  });
  // Labels are thinned as if the type were the page's and the chart so much smaller.
  for (const [axis, length] of [
    [layout.xaxis, width * 0.7],
    [layout.yaxis, height - top - 7 * font],
  ]) {
    fitLabels(axis, (length * 12) / font);
    if (axis.tickfont) axis.tickfont.size *= font / 12;
  }
  /** @type {Plotly.DownloadImgopts & { scale: number }} */
  const options = {
    format: format === "svg" ? "svg" : "png",
    width,
    height,
    scale: format === "svg" ? 1 : scale,
    filename,
  };
  return Plotly.downloadImage({ data, layout }, options);
}

/** Plotly does not wrap. A Chinese character takes the room of two letters. @param {string} text @param {number} length */
function wrapped(text, length) {
  const lines = [""];
  const room = (/** @type {string} */ line) => line.length + (line.match(/\p{Script=Han}/gu)?.length ?? 0);
  for (const piece of text.match(/\p{Script=Han}[，；。：、）”]*|[^\s\p{Script=Han}]+\s*|\s+/gu) ?? []) {
    if (room(lines.at(-1) + piece) > length) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}
