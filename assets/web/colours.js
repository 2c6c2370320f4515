// Numbers to pixels, on one of Python's colour scales.
/** @import { Scale } from "./protocol" */

export const TOP_LEVEL = 254;
export const NO_NUMBER = TOP_LEVEL + 1;
const BLOCKED_COLOUR = [180, 185, 194, 255];

/** @type {Map<string, Uint32Array>} */
const palettes = new Map();

/** From a share of the scale, or NaN. @param {number} share */
export const levelOf = (share) =>
  Number.isNaN(share) ? NO_NUMBER : Math.max(0, Math.min(TOP_LEVEL, Math.round(share * TOP_LEVEL)));

/** A pixel for each level, in rows of this width. @param {Uint8Array} levels @param {number} width @param {Scale["stops"]} stops */
export function imageOf(levels, width, stops) {
  const palette = palettes.get(String(stops)) ?? paletteOf(stops);
  palettes.set(String(stops), palette);
  const image = new ImageData(width, levels.length / width);
  const pixels = new Uint32Array(image.data.buffer);
  for (let index = 0; index < levels.length; index++) pixels[index] = palette[levels[index]];
  return image;
}

/** @param {Scale["stops"]} stops */
function paletteOf(stops) {
  const strip = new OffscreenCanvas(NO_NUMBER + 1, 1);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (strip.getContext("2d", { willReadFrequently: true }));
  const gradient = pen.createLinearGradient(0.5, 0, TOP_LEVEL + 0.5, 0);
  for (const [at, colour] of stops) gradient.addColorStop(at, colour);
  pen.fillStyle = gradient;
  pen.fillRect(0, 0, strip.width, 1);
  const colours = pen.getImageData(0, 0, strip.width, 1).data;
  colours.set(BLOCKED_COLOUR, 4 * NO_NUMBER);
  return new Uint32Array(colours.buffer);
}

export const isDark = () => document.body.classList.contains("dark");

const WHITE_ZERO = "rgb(247,247,247)";
/** @type {[number, string][]} */
const DIVERGING_ON_DARK = [
  [0, "rgb(64,160,255)"],
  [0.5, "rgb(39,46,60)"],
  [1, "rgb(255,72,60)"],
];

/** Python's diverging scale is white at zero, which glares on a dark page. @param {[number, string][]} stops */
export const inTheme = (stops) => (isDark() && String(stops).includes(WHITE_ZERO) ? DIVERGING_ON_DARK : stops);
