// Holds the state, sends events to Python one round trip at a time, and shows each answer.
import { draw, saveImage } from "./charts.js";
import { patch } from "./dom.js";

const RETRY_MS = 3000;
const memory = (() => {
  try { return sessionStorage; } catch { return {}; } // an embedded page may be denied storage
})();
const visitor = (memory.visitor ??= crypto.getRandomValues(new Uint32Array(4)).join("-"));
const undone = { undo: [], redo: [] };
let root, trouble, server, upload, timer, copying;
let reply = { state: JSON.parse(memory.state ?? "null"), offline: "The server does not answer." };
let waiting = [];
let busy = false;

export function start(element, gradioServer, gradioUpload) {
  [server, upload] = [gradioServer, gradioUpload];
  element.append((trouble = document.createElement("div")), (root = document.createElement("div")));
  Object.assign(trouble, { id: "trouble", role: "alert" });
  for (const type of ["click", "input", "change", "compositionend", "submit"]) root.addEventListener(type, handle);
  for (const type of ["compositionstart", "compositionend"]) {
    root.addEventListener(type, (event) => (event.target.composing = type === "compositionstart"));
  }
  root.addEventListener("keydown", shortcut);
  new ResizeObserver(() => requestAnimationFrame(drawCharts)).observe(root);
  new MutationObserver(drawCharts).observe(document.body, { attributeFilter: ["class"] });
  addEventListener("pagehide", () => navigator.sendBeacon(`explorer/leave/${visitor}`));
  addEventListener("hashchange", followLink);
  followLink();
}

function followLink() {
  if (!location.hash.startsWith("#state=")) return exchange();
  send({ do: "link", fragment: location.hash.slice(1) });
  history.replaceState(null, "", location.pathname + location.search); // or a reload would undo later changes
}

function send(event) {
  const last = waiting.at(-1);
  if (event.do === "bind" && last?.field === event.field) waiting.pop(); // only the last of quick keystrokes matters
  waiting.push(event);
  exchange();
}

const message = (events) => ({ visitor, state: reply.state, events, language: navigator.language, address: location.origin + location.pathname });

// One at a time, so an older answer can never overwrite a newer one.
async function exchange() {
  if (busy) return;
  busy = true;
  clearTimeout(timer);
  root.dataset.busy = "true";
  const events = waiting.splice(0);
  const answer = await server.update(message(events.map(({ fromHistory, ...event }) => event))).catch(() => null);
  if (answer?.tree) {
    remember(events, answer.state);
    reply = answer;
    await show().catch(console.error);
  } else {
    waiting.unshift(...events);
    trouble.textContent = answer?.refused ?? reply.offline;
  }
  busy = false;
  if (answer?.tree && waiting.length) return exchange();
  root.dataset.busy = "false";
  if (!answer?.tree || reply.poll) timer = setTimeout(exchange, answer?.tree ? reply.poll * 1000 : RETRY_MS);
}

async function show() {
  trouble.textContent = "";
  document.documentElement.lang = reply.state.language === "zh" ? "zh-CN" : "en";
  patch(root, [reply.tree], waiting.length > 0);
  try { memory.state = JSON.stringify(reply.state); } catch { delete memory.state; } // too large to keep over a reload
  const copied = root.querySelector("#copied");
  if (copying && copied && !waiting.length) {
    copying = false;
    copied.select();
    navigator.clipboard?.writeText(copied.value).catch(() => {}); // it is selected, so Ctrl-C still works
  }
  await drawCharts();
}

// Charts out of sight wait until the others are painted, and give way to newer input.
async function drawCharts() {
  const boxes = [...root.querySelectorAll(".plot")];
  const inSight = (box) => box.getBoundingClientRect().top < innerHeight && box.getBoundingClientRect().bottom > 0;
  const now = boxes.filter((box, index) => index < 2 || inSight(box));
  for (const box of now) await draw(box, send);
  root.dispatchEvent(new Event("painted", { bubbles: true }));
  for (const box of boxes.filter((box) => !now.includes(box))) {
    await new Promise((resume) => setTimeout(resume, 30));
    if (waiting.length) return;
    if (box.isConnected) await draw(box, send);
  }
}

function remember(events, state) {
  const before = reply.state?.request.interventions;
  const sameStep = events.every((event) => event.fromHistory || event.first === false);
  if (before && !sameStep && JSON.stringify(before) !== JSON.stringify(state.request.interventions)) {
    undone.undo.push(before);
    undone.redo.length = 0;
  }
}

function travel(direction) {
  if (!undone[direction].length) return;
  const latest = [...waiting, travel.last].findLast((event) => event?.fromHistory && busy);
  undone[direction === "undo" ? "redo" : "undo"].push(latest?.value ?? reply.state.request.interventions);
  send((travel.last = { do: "bind", field: "request.interventions", value: undone[direction].pop(), fromHistory: true }));
}

function shortcut(event) {
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z" && !event.target.matches("input, textarea")) {
    travel(event.shiftKey ? "redo" : "undo");
  } else if (event.target.role === "tab" && /^Arrow(Left|Right)$/.test(event.key)) {
    (event.key === "ArrowLeft" ? event.target.previousElementSibling : event.target.nextElementSibling)?.focus();
  }
}

async function download(kind) {
  const response = await fetch(`explorer/download/${kind}`, { method: "POST", body: JSON.stringify(message([])) });
  const name = response.headers.get("X-File-Name");
  if (!name) return send({ do: "bind", field: "error", value: (await response.json()).refused });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

async function sendFile(input) {
  const [file] = input.files;
  if (!file) return;
  send(file.size > reply.upload_bytes ? { do: "too_large" } : { ...input.spec.on, value: (await upload(file)).path });
  input.value = "";
}

const IN_BROWSER = {
  theme: () => document.body.classList.toggle("dark"),
  scroll: ({ to }) => document.getElementById(to)?.scrollIntoView({ behavior: "smooth" }),
  undo: () => travel("undo"),
  redo: () => travel("redo"),
  image: ({ format }, node) => saveImage(node.closest("figure").querySelector(".plot"), format),
  download: ({ kind }) => download(kind),
  copy: ({ panel }) => {
    copying = true;
    send({ do: "bind", field: "panel", value: panel });
  },
};

async function handle(event) {
  const node = event.type === "click" ? event.target.closest("button") : event.target;
  const on = node?.spec?.on;
  if (!on || event.isComposing) return;
  try {
    if (event.type === "click") return await (IN_BROWSER[on.do] ?? send)(on, node);
    if (event.type === "submit") {
      event.preventDefault();
      return send({ ...on, value: node.querySelector("input").value });
    }
    const live = node.localName === "textarea" || node.type === "range" || node.spec.live;
    if (Boolean(live) === (event.type === "change")) return;
    if (node.type === "file") return await sendFile(node);
    const numeric = node.type === "number" || node.type === "range";
    const value = node.spec.choices ? node.spec.choices[node.value] : node.type === "checkbox" ? node.checked : node.value;
    send({ ...on, value: !numeric ? value : value === "" ? null : Number(value) });
  } catch {
    trouble.textContent = reply.offline;
  }
}
