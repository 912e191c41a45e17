/** The bundle's entry: anywidget calls `render`, and a saved page calls `renderPage`. */

import type { RenderProps } from "@anywidget/types";

import "./explorer.css";
import type { Exported, Host, State } from "./protocol";
import { ExplorerView } from "./view";

interface Model {
  state: State;
  /** Panes sent before they are asked for, by "version/name". */
  first_panes: Record<string, string>;
}

interface Reply {
  id: string;
  value?: unknown;
  error?: string;
}

function render({ model, el }: RenderProps<Model>): () => void {
  const waiting = new Map<string, (reply: Reply) => void>();
  model.on("msg:custom", (reply: Reply) => {
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
  });

  async function ask<Value>(request: object): Promise<Value> {
    // Every view of the widget, in every browser tab, hears every reply.
    const id = crypto.getRandomValues(new Uint32Array(2)).join();
    const reply = await new Promise<Reply>((resolve) => {
      waiting.set(id, resolve);
      model.send({ id, ...request });
    });
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply.value as Value;
  }

  const view = new ExplorerView(el, {
    state: () => model.get("state"),
    onChange: (listener) => model.on("change:state", listener),
    pane: async (version, name) =>
      model.get("first_panes")[`${version}/${name}`] ??
      ask<string>({ kind: "pane", version, name }),
    export: (version, path, replace) => ask<Exported>({ kind: "export", version, path, replace }),
  });
  return () => view.destroy();
}

/** What a page holds. Versions share equal panes, so `panes` has indices into `contents`. */
interface Saved {
  state: State;
  panes: Record<string, number>;
  contents: string[];
}

/** Draws a saved exploration: JSON, gzipped, in base 64. */
export async function renderPage(parent: HTMLElement, packed: string): Promise<void> {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { state, panes, contents } = (await new Response(json).json()) as Saved;
  const host: Host = {
    state: () => state,
    onChange: () => undefined,
    pane: (version, name) => Promise.resolve(contents[panes[`${version}/${name}`]!]!),
  };
  new ExplorerView(parent, host);
}

export default { render };
