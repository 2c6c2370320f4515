// Gradio runs this with `element` in scope, and once more whenever `gradio app.py` has reloaded the code.
if (document.body.dataset.explorer) location.reload();
else {
  document.body.dataset.explorer = "started";
  import(new URL("explorer/web/page.js", document.baseURI).href).then(({ start }) => start(element.firstElementChild));
}
