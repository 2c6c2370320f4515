// Makes the document match the tree that Python sent, changing as little as it can, so focus and zoom survive.

// These describe behaviour. They stay on the element as `spec`, and are not attributes.
const BEHAVIOUR = new Set(["on", "choices", "value", "checked", "live", "copy", "figure", "pick", "isolate"]);

export function patch(parent, children, typing) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    const node = typeof child === "string" ? text(old, child) : element(old, child, typing);
    if (node !== old) old ? discard(parent.replaceChild(node, old)) : parent.append(node);
  });
  while (parent.childNodes.length > children.length) discard(parent.removeChild(parent.lastChild));
}

function discard(node) {
  node.querySelectorAll?.(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
}

function text(old, content) {
  if (old?.nodeType !== Node.TEXT_NODE) return document.createTextNode(content);
  if (old.data !== content) old.data = content;
  return old;
}

function element(old, { tag, attributes, children }, typing) {
  const same = old?.localName === tag && old.spec.id === attributes.id && !old.spec.figure === !attributes.figure;
  const node = same ? old : document.createElement(tag);
  const before = node.spec ?? {};
  node.spec = attributes;
  for (const name in before) if (!(name in attributes)) node.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes)) {
    if (!BEHAVIOUR.has(name) && before[name] !== value) node.setAttribute(name, value);
  }
  if (!attributes.figure) patch(node, children, typing);
  // What the user did since is newer, and setting a value would break off pinyin in mid-word.
  if (node.composing || (same && typing && node.matches("input, textarea, select"))) return node;
  if ("checked" in attributes) node.checked = attributes.checked;
  if ("value" in attributes) {
    const unsent = node === document.activeElement && node.shown === attributes.value && tag !== "select";
    if (!unsent && node.value !== String(attributes.value)) node.value = attributes.value;
    node.shown = attributes.value;
  }
  return node;
}
