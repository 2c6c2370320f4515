// Saves a chart as it is zoomed now, but dark on white, under its title and over what it was computed on.
/** @import { Figure } from "./charts.js" */
/** @import { SaveImage } from "./protocol" */
import { fitLabels, fitMargins, heightForLabels, widthOf } from "./chart_layout.js";
import { charts, figureOf, loadPlotly } from "./charts.js";
import { make } from "./dom.js";

const PAGE = { width: 720, height: 640, scale: 3 };
// Each is 1920 by 1080 pixels. The type gets smaller from one to the next, which makes room for more labels.
const SLIDES = [2.5, 2, 1.5].map((scale) => ({ width: 1920 / scale, height: 1080 / scale, scale }));
const EDGE = 12; // pixels around the words
const LINE_HEIGHT = 1.3; // Plotly's, in ems

/** @param {HTMLElement} box @param {SaveImage["format"]} format */
export function saveChart(box, format) {
  const chart = charts.get(box);
  const card = box.closest("figure");
  return chart && saveFigure(figureOf(chart), format, card?.id || "chart", card?.dataset.basis);
}

/** @param {Figure} figure @param {SaveImage["format"]} format @param {string} filename @param {string} basis plain text */
export async function saveFigure(figure, format, filename, basis = "") {
  await loadPlotly();
  const { data, layout } = figure;
  const wanted = heightForLabels({ ...layout, margin: { t: 80, b: basis ? 140 : 100 } });
  const slide = SLIDES.find(({ height }) => height >= wanted) ?? SLIDES[2];
  const { width, height, scale } = format === "slide" ? slide : PAGE;
  const title = paragraph(layout.title.text, width, { size: 16, color: "#1b2230" });
  const caption = paragraph(layout.title.subtitle.text, width, { size: 11.5, color: "#3b4456" });
  const footnote = paragraph(literal(basis), width, { size: 9, color: "#566072" });
  Object.assign(layout, { title: undefined, width, height, font: { ...layout.font, color: "#3b4456" } });
  fitMargins(figure);
  const { margin } = layout;
  const footer = basis ? footnote.height + EDGE : 0;
  const legend = layout.showlegend ? await legendHeight(figure) : 0;
  margin.t = EDGE + title.height + caption.height + legend + EDGE;
  margin.b += footer;
  if (format !== "slide") layout.height = Math.max(height + legend + footer, heightForLabels(layout));
  fitLabels(figure);

  /** @param {ReturnType<typeof paragraph>} words @param {number} top pixels from the image's top */
  const placed = ({ text, font }, top) => ({
    ...{ text, font, align: "left", showarrow: false, borderpad: 0, borderwidth: 0 },
    ...{ xref: "paper", x: 0, xanchor: "left", xshift: EDGE - margin.l },
    ...{ yref: "paper", y: 1, yanchor: "top", yshift: margin.t - top },
  });
  layout.annotations = [
    ...(layout.annotations ?? []),
    placed(title, EDGE),
    placed(caption, EDGE + title.height),
    ...(basis ? [placed(footnote, layout.height - footer)] : []),
  ];
  /** @type {Plotly.DownloadImgopts & { scale: number }} */
  const options = {
    format: format === "svg" ? "svg" : "png",
    width,
    height: layout.height,
    scale: format === "svg" ? 1 : scale,
    filename: format === "slide" ? `${filename}-slide` : filename,
  };
  return Plotly.downloadImage({ data, layout }, options);
}

/** How many rows a legend takes is known only once it is drawn, so this draws it out of sight. @param {Figure} figure */
async function legendHeight({ data, layout }) {
  layout.margin.autoexpand = false;
  layout.legend.maxheight = 10_000; // or a long one would scroll, which an image cannot
  const draft = document.body.appendChild(make("div"));
  draft.style.cssText = "position: fixed; visibility: hidden";
  await Plotly.newPlot(draft, structuredClone(data), structuredClone(layout), { staticPlot: true });
  const height = Number(draft.querySelector(".legend .bg")?.getAttribute("height"));
  Plotly.purge(draft);
  draft.remove();
  return height;
}

/** Plotly reads text as HTML and LaTeX. This keeps it as text. @param {string} text */
const literal = (text) => text.replace(/[\s\p{Cc}]+/gu, " ").replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

// A line may break after a Chinese character with its punctuation, after a word, or inside a very long word.
const PIECE = /\p{Script=Han}[，；。：、）”]*|(?:&[#\w]+;|[^\s\p{Script=Han}]){1,30}\s*|\s+/gu;

/** Plotly does not wrap. @param {string} text with markup escaped @param {number} width of the image @param {{ size: number, color: string }} font */
function paragraph(text, width, font) {
  const lines = [""];
  // Plotly's export decodes entities twice. An invisible word joiner keeps a user's own "&lt;" from being one.
  for (const piece of text.replace(/(&amp;|&#38;)(?=\S)/g, "$1\u2060").match(PIECE) ?? []) {
    if ((widthOf(lines.at(-1) + piece) * font.size) / 12 > width - 3 * EDGE) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return { text: lines.join("<br>"), font, height: Math.ceil(lines.length * font.size * LINE_HEIGHT) + 3 };
}
