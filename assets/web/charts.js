// Draws figures, and turns clicks, drags and keys on them into events. Hovering never leaves the browser.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, size) => Math.max(0, Math.min(size - 1, Math.round(value)));

export async function draw(box, send) {
  const dark = document.body.classList.contains("dark");
  const { figure, pick } = box.spec;
  const look = [dark, box.clientWidth, JSON.stringify(pick)].join();
  if (box.drawn?.figure === figure && box.drawn.look === look) return;
  const first = !box.drawn;
  const onlyCursor = box.drawn?.figure === figure && box.drawn.dark === dark && box.drawn.width === box.clientWidth;
  box.drawn = { figure, look, dark, width: box.clientWidth };
  if (pick?.at || !pick?.paint) box.cursor = pick?.at;
  if (onlyCursor) return Plotly.relayout(box.firstChild, { shapes: shapes(box) });
  if (first) box.append(document.createElement("div"));
  const { data, layout } = JSON.parse(figure);
  const grid = { gridcolor: dark ? "#2b3342" : "#e7eaf0", linecolor: "transparent" };
  Object.assign(layout, {
    title: undefined, // the page sets it as text, which can wrap
    width: box.clientWidth,
    height: box.clientHeight,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: layout.plot_bgcolor ?? "rgba(0,0,0,0)",
    font: { ...layout.font, color: dark ? "#c9d1de" : "#3b4456" },
    hoverlabel: { bgcolor: dark ? "#2b3342" : "#ffffff", font: { color: dark ? "#ffffff" : "#1b2230" } },
    template: { layout: { xaxis: grid, yaxis: grid } },
    shapes: shapes(box),
    dragmode: pick?.paint || matchMedia("(pointer: coarse)").matches && !(pick?.size[0] > 32) ? false : "zoom",
    uirevision: JSON.stringify([layout.xaxis?.range, layout.yaxis?.range]), // the zoom lasts while the tokens do
  });
  if (layout.xaxis.tickangle && box.clientWidth < 22 * (layout.xaxis.range[1] + 8)) layout.xaxis.tickangle = -90;
  if (box.clientWidth < 400) data.forEach((trace) => trace.textfont && (trace.textfont.size = 9));
  layout.margin = margins(layout, data);
  const zoomByWheel = Boolean(pick?.paint && pick.size[0] > 32);
  await Plotly.react(box.firstChild, data, layout, { displayModeBar: false, showTips: false, scrollZoom: zoomByWheel });
  box.allLines = box.spec.isolate && data.filter((trace) => trace.mode === "lines").map((trace) => trace.y);
  box.isolated = null;
  if (first) listen(box, send);
}

// Plotly finds its margins by drawing a chart again and again. Measuring the labels first lets it draw once.
const ruler = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: "12px Inter, system-ui, sans-serif" });

function margins(layout, data) {
  const room = (axis, slant = 1) => {
    if (!axis || axis.visible === false) return 8;
    const labels = axis.ticktext ?? Object.values(axis.labelalias ?? [axis.showgrid === false ? "00" : "−0.000"]);
    const widest = Math.max(...[...new Set(labels)].map((label) => ruler.measureText(label.replace(/&[#\w]+;/g, "x")).width));
    axis.automargin = false;
    return Math.ceil((Math.min(widest, 130) * slant + 44) / 4) * 4;
  };
  const bar = data.map((trace) => trace.colorbar ?? trace.marker?.colorbar).find(Boolean);
  const slant = Math.abs(Math.sin(((layout.xaxis.tickangle ?? 0) * Math.PI) / 180));
  const below = Math.max(room(layout.xaxis, slant) + 8, bar?.orientation ? 56 : 0);
  return { l: room(layout.yaxis), r: bar && !bar.orientation ? 84 : room(layout.yaxis2), t: layout.showlegend ? 34 : 8, b: below };
}

function shapes(box, withCursor = true) {
  const pick = box.spec.pick;
  if (!pick || pick.points) return [];
  const around = ([x, y]) => ({ x0: x - 0.5, x1: x + 0.5, y0: y - 0.5, y1: y + 0.5 });
  const line = { color: "#ff5c39", width: 2.5 };
  const crosses = (pick.crossed ?? []).map(around).flatMap((cell) => [cell, { ...cell, y0: cell.y1, y1: cell.y0 }]);
  return [...crosses.map((cell) => ({ type: "line", line, ...cell })), ...(box.cursor && withCursor ? [{ type: "rect", line, ...around(box.cursor) }] : [])];
}

// Where the pointer is, in the axes' own units.
function locate(box, event) {
  const area = box.querySelector(".nsewdrag").getBoundingClientRect();
  const { xaxis, yaxis } = box.firstChild.layout;
  const across = (event.clientX - area.left) / area.width;
  const up = (area.bottom - event.clientY) / area.height;
  const along = ([from, to], share) => from + (to - from) * share;
  return { x: along(xaxis.range, across), y: along(yaxis.range, up), across, inside: across >= 0 && across <= 1 && up >= 0 && up <= 1 };
}

function listen(box, send) {
  const cell = ({ x, y }) => [clamp(x, box.spec.pick.size[0]), clamp(y, box.spec.pick.size[1])];
  const choose = ([x, y]) => {
    const { event, values, paint } = box.spec.pick;
    send(paint ? { ...event, cells: [[x, y]], first: true } : { ...event, x: values?.[x] ?? x, y: values?.[y] ?? y });
  };
  let pressed = null;
  box.addEventListener("pointerdown", (event) => {
    if (!box.spec.pick || event.button || !locate(box, event).inside) return;
    pressed = { x: event.clientX, y: event.clientY, cell: cell(locate(box, event)) };
    if (box.spec.pick.paint) choose(pressed.cell);
    // On the window, because Plotly covers the page while a button is down.
    const held = new AbortController();
    const { signal } = held;
    if (box.spec.pick.paint) addEventListener("pointermove", stroke, { signal });
    addEventListener("pointercancel", () => held.abort(), { signal });
    addEventListener("pointerup", (up) => {
      const clicked = Math.hypot(up.clientX - pressed.x, up.clientY - pressed.y) < 6;
      if (clicked && !box.spec.pick.paint && !box.spec.pick.points) choose(pressed.cell);
      held.abort();
    }, { signal });
  }, true);
  box.firstChild.on("plotly_click", ({ points }) => box.spec.pick?.points && choose(points[0].customdata));
  function stroke(event) {
    const [from, to] = [pressed.cell, cell(locate(box, event))];
    const steps = Math.max(Math.abs(to[0] - from[0]), Math.abs(to[1] - from[1]));
    const cells = Array.from({ length: steps }, (_, n) => from.map((start, axis) => Math.round(start + (to[axis] - start) * (n + 1) / steps)));
    pressed.cell = to;
    if (steps) send({ ...box.spec.pick.event, cells, first: false });
  }
  box.addEventListener("pointermove", (event) => box.allLines && isolate(box, locate(box, event)));
  box.addEventListener("pointerleave", () => box.allLines && isolate(box, null));
  box.addEventListener("keydown", (event) => {
    const move = ARROWS[event.key];
    if (!box.spec.pick || !(move || event.key === "Enter" || event.key === " ")) return;
    event.preventDefault();
    const [x, y] = box.cursor ?? [0, 0];
    box.cursor = cell(move && box.cursor ? { x: x + move[0], y: y + move[1] } : { x, y });
    Plotly.relayout(box.firstChild, { shapes: shapes(box) });
    if (!move) choose(box.cursor);
  });
}

// Keeps only the lines of the token beside the pointer. Each line is three entries: query, key, gap.
function isolate(box, at) {
  const [side, token] = at ? [Number(at.across > 0.5), Math.round(at.y)] : [];
  if (box.isolated === `${side} ${token}`) return;
  box.isolated = `${side} ${token}`;
  const y = box.allLines.map((ends) => (at ? ends.map((end, n) => (ends[n - (n % 3) + side] === token ? end : null)) : ends));
  Plotly.restyle(box.firstChild, { y }, y.map((_, index) => index));
}

// As it is zoomed now, but dark on white and under its title, ready for a slide.
export function saveImage(box, format) {
  const { data, layout } = JSON.parse(box.spec.figure);
  for (const name of ["xaxis", "yaxis"]) Object.assign(layout[name], { range: box.firstChild.layout[name].range, autorange: false });
  const subtitle = layout.title.subtitle;
  subtitle.text = subtitle.text.replace(/(.{60,92}) |([^\x00-\xff].{28,50}?[，；。：])/g, "$1$2<br>").replace(/<br>$/, "");
  Object.assign(layout, { shapes: shapes(box, false), margin: { l: 20, r: 20, t: 120, b: 20 }, title: { ...layout.title, y: 0.96, yanchor: "top" } });
  const size = { width: 720, height: Math.round((720 * box.clientHeight) / box.clientWidth) + 120 };
  return Plotly.downloadImage({ data, layout }, { format, ...size, scale: format === "png" ? 3 : 1, filename: box.parentNode.id });
}
