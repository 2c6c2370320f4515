// A reply leaves out the parts that have not changed. This keeps them, and puts them back.
/** @import { Node, Reply, Same } from "./protocol" */
/** @import { WholeScene } from "./scene.js" */

export class HeldParts {
  /** By digest. @type {Map<string, unknown>} */
  #parts = new Map();

  get digests() {
    return [...this.#parts.keys()];
  }

  /** @param {Reply} reply @returns {{ tree: Node, scene: WholeScene | null }} */
  restore({ tree, scene }) {
    const before = this.#parts;
    this.#parts = new Map();

    /** @template {{ digest?: string }} Part @param {Part | Same} sent */
    const whole = (sent) => {
      const part = /** @type {Part} */ ("same" in sent ? before.get(sent.same) : sent);
      if (part.digest) this.#parts.set(part.digest, part);
      return part;
    };

    /** @param {Node | Same} sent @returns {Node} */
    const wholeTree = (sent) => {
      const node = whole(sent);
      node.children = node.children.map((child) => (typeof child === "string" ? child : wholeTree(child)));
      return node;
    };

    return {
      tree: wholeTree(tree),
      scene: scene && { sentence: whole(scene.sentence), tiles: whole(scene.tiles), maps: whole(scene.maps) },
    };
  }
}
