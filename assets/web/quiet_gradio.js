// Gradio's loading spinner and its timer go on asking for every frame after they have left the page. That keeps an idle
// tab busy, and delays each keystroke. This script runs before Gradio's, and ends those loops once our page has started.
{
  const LOOP_FRAMES = 3; // a shorter chain is only waiting for a paint
  const requestFrame = window.requestAnimationFrame.bind(window);
  let chainFrames = 0; // how many frames in a row have led to the running callback, if Gradio began its chain
  const isAskedByGradio = () => new Error().stack?.includes("/assets/");

  window.requestAnimationFrame = (callback) => {
    const hasStarted = document.body?.dataset.explorer;
    if (!chainFrames && (hasStarted || !isAskedByGradio())) return requestFrame(callback);
    if (hasStarted && chainFrames >= LOOP_FRAMES) return 0;
    const frames = chainFrames + 1;
    return requestFrame((time) => {
      chainFrames = frames;
      try {
        callback(time);
      } finally {
        chainFrames = 0;
      }
    });
  };
}
