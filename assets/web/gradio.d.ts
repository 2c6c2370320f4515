// What Gradio hands to start.js.
declare const element: HTMLElement;
