// Joins the parts: shows each reply, and redraws what follows the selection.
import { followAddress, listenToAddress, showInAddress } from "./address.js";
import { drawChart, isDrawn } from "./charts.js";
import { Connection } from "./connection.js";
import { clickUnderWay, listenToControls } from "./controls.js";
import { all, behaviourOf, make, patch, setStale, setText } from "./dom.js";
import { listenToEmbedDialog, showEmbedDialog } from "./embed_dialog.js";
import { drawLegend, drawMap } from "./map.js";
import { fromLastVisit, IS_FIGURE, NOTEBOOK_PAGE, NOTEBOOK_ROUTE } from "./memory.js";
import { followTheme } from "./notebook_frame.js";
import { lookAt } from "./scene.js";
import { drawSentence } from "./sentence.js";
import { Sight } from "./sight.js";

// The sentence also writes the line on what its token reads.
const WIDGETS = { sentence: drawSentence, reads: () => {}, map: drawMap, legend: drawLegend };
const AWAY_MS = 1000; // the least time in which a user could have run another cell

/** @param {HTMLElement} container */
export function start(container) {
  const trouble = make("div", { id: "trouble", role: "alert" });
  const queue = make("div", { id: "queue", role: "status" });
  const root = make("div");
  container.append(trouble, root, queue);
  fitToFrame();
  const wasDark = fromLastVisit("dark");
  if (wasDark !== null) document.body.classList.toggle("dark", wasDark);
  if (IS_FIGURE) followTheme();
  let shownStep = "";
  let shownTab = "";

  const connection = new Connection({
    async onReply(tree, state, isKeystroke) {
      await clickUnderWay();
      const lang = state.language === "zh" ? "zh-CN" : "en";
      if (document.documentElement.lang !== lang) document.documentElement.lang = lang; // it restyles the whole page
      patch(root, [tree], connection.hasUnsentInput);
      sight.watch();
      const tab = state.view?.tab ?? "";
      if (tab !== shownTab) document.getElementById("panel")?.scrollTo(0, 0);
      shownTab = tab;
      showInAddress(state);
      showEmbedDialog(connection);
      const step = document.getElementById("lesson")?.dataset.step ?? "";
      if (step && step !== shownStep) showStep();
      shownStep = step;
      // A click may bring several new charts, so its answer is painted before them. A keystroke's takes one frame.
      if (!isKeystroke) {
        drawWidgets();
        await nextPaint();
      }
      await redraw();
    },
    outOfView: () => sight.outOfView,
    onSelection: redraw,
    onTokens: () => clickUnderWay().then(drawWidgets),
    onBusy: (busy) => root.setAttribute("data-busy", String(busy)),
    onLate: (isLate) => root.toggleAttribute("data-late", isLate),
    onTrouble: (words) => trouble.replaceChildren(words),
    onQueue: (words) => setText(queue, words),
  });
  const sight = new Sight(root, () => connection.fillIn());
  root.addEventListener("focusout", () => connection.fillIn()); // the typing has ended

  function drawWidgets() {
    const look = lookAt(connection.scene, connection.selection);
    if (!look) return null;
    for (const element of all(root, "[data-drawn-here]")) {
      const { widget, shows } = behaviourOf(element);
      if (widget) WIDGETS[widget](element, look, connection);
      if (shows && look.head) setText(element, look.head[shows]);
    }
    return look;
  }

  // Charts out of sight wait until the others are painted, and give way to newer input.
  async function redraw() {
    const look = drawWidgets();
    const boxes = all(root, ".plot").filter((box) => !box.closest("[data-lazy][inert]"));
    const first = boxes.filter(isInSight);
    const later = boxes.filter((box) => !first.includes(box));
    for (const box of later) setStale(box, !isDrawn(box, look));
    await Promise.all(first.map((box) => drawChart(box, look, connection)));
    root.dispatchEvent(new Event("painted", { bubbles: true }));
    for (const box of later) {
      await new Promise((resume) => setTimeout(resume, 30));
      if (connection.hasUnsentInput) return;
      if (box.isConnected) await drawChart(box, lookAt(connection.scene, connection.selection), connection);
    }
    // A chart that grew for its labels has stretched its neighbour, which was drawn before it.
    const now = lookAt(connection.scene, connection.selection);
    if (!connection.hasUnsentInput) await Promise.all(boxes.map((box) => drawChart(box, now, connection)));
  }

  // The notebook says which model and text this page opens on.
  async function openForNotebook() {
    const response = await fetch(NOTEBOOK_ROUTE);
    if (!response.ok) connection.complain(await response.text());
    else if (connection.isFirstVisit) connection.send(await response.json());
    else followAddress(connection);
  }

  listenToControls(root, connection);
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(root);
  new MutationObserver(redraw).observe(document.body, { attributeFilter: ["class"] });
  listenToAddress(connection);
  listenToEmbedDialog(root);
  if (NOTEBOOK_PAGE) refreshOnReturn(connection);
  if (NOTEBOOK_PAGE) openForNotebook();
  else followAddress(connection);
}

/**
 * Another cell of the notebook may have edited the weights, and choosing a head would not ask the server. A frame is not
 * always told that the pointer left it, so a return is any sign of the user after a pause.
 * @param {Connection} connection
 */
function refreshOnReturn(connection) {
  let lastSeen = performance.now();
  for (const sign of ["pointermove", "pointerdown", "focus"]) {
    addEventListener(sign, () => {
      if (performance.now() - lastSeen > AWAY_MS && connection.reply) connection.exchange();
      lastSeen = performance.now();
    });
  }
}

// The header comes last: where the lesson stands above the page and not beside it, its words are read first.
function showStep() {
  for (const place of all(document, "#header, [data-pointed-at]").reverse()) place.scrollIntoView({ block: "nearest" });
}

// A hidden tab paints nothing, and its replies must still be taken in.
function nextPaint() {
  return new Promise((done) => {
    requestAnimationFrame(() => setTimeout(done));
    setTimeout(done, 100);
  });
}

/** @param {HTMLElement} box */
function isInSight(box) {
  const { top, bottom } = box.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

// A frame that grows to the page's height has no height of its own to fill, so the screen's is used.
function fitToFrame() {
  if (window.parent === window || NOTEBOOK_PAGE) return; // a notebook's frame has a fixed height
  const height = Math.min(Math.max(screen.availHeight - 190, 600), 1000);
  document.body.style.setProperty("--window-height", `${height}px`);
}
