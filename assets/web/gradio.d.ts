// What Gradio hands to start.js.
type Server = {
  update(
    message: import("./protocol").Message,
  ): Promise<import("./protocol").Reply | import("./protocol").Refusal | undefined>;
  tokens(message: import("./protocol").Message): Promise<import("./protocol").Sentence | null | undefined>;
};
type Uploader = (file: File) => Promise<{ path: string }>;

declare const element: HTMLElement;
declare const server: Server;
declare const upload: Uploader;
