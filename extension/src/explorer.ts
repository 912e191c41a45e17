/** The bundle's entry: anywidget calls `render`, and pages call `renderPage` or `renderLive`. */

import type { AnyWidget } from "@anywidget/types";

import "./explorer.css";
import type { Host, State, Subject, View } from "./protocol";
import { ExplorerView } from "./view";

interface Model {
  state: State;
  /** Panes sent before they are asked for, as JSON, by "version/name". */
  first_panes: Record<string, string>;
}

interface Reply {
  id: string;
  value?: unknown;
  error?: string;
}

function keyOf(version: number, name: Subject, { target }: View): string {
  return `${version}/${name}${target ? `/${target}` : ""}`;
}

/** What the view needs of anywidget's model. */
interface Link {
  get<Key extends keyof Model>(key: Key): Model[Key];
  on(event: string, listener: (reply: Reply) => void): void;
  send(request: object): void;
}

function render({ model, el }: { model: Link; el: HTMLElement }): () => void {
  const waiting = new Map<string, (reply: Reply) => void>();
  model.on("msg:custom", (reply: Reply) => {
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
  });

  async function ask<Value>(kind: string, request: object): Promise<Value> {
    // Every view of the widget, in every browser tab, hears every reply.
    const id = crypto.getRandomValues(new Uint32Array(2)).join();
    const reply = await new Promise<Reply>((resolve) => {
      waiting.set(id, resolve);
      model.send({ id, kind, ...request });
    });
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply.value as Value;
  }

  const view = new ExplorerView(el, {
    state: () => model.get("state"),
    onChange: (listener) => model.on("change:state", () => listener()),
    async fetch<Value>(version: number, name: Subject, view: View = {}) {
      const sent = model.get("first_panes")[keyOf(version, name, view)];
      const json = sent ?? (await ask<string>("pane", { version, name, view }));
      return JSON.parse(json) as Value;
    },
    offers: () => true,
    kernel: ask,
  });
  return () => view.destroy();
}

/** The page of `halide-nb explore`, where a socket takes the place of the kernel. */
export function renderLive(el: HTMLElement): void {
  // The token has done its work, and stays out of the browser's history.
  history.replaceState(null, "", location.pathname);
  const socket = new WebSocket(`ws://${location.host}${location.pathname}/socket`);
  const listeners = new Map<string, (reply: Reply) => void>();
  let values: Model | undefined;
  const model: Link = {
    get: (key) => values![key],
    on: (event, listener) => listeners.set(event, listener),
    send: (request) => socket.send(JSON.stringify(request)),
  };
  const change = (next: Model) => {
    const isFirst = !values;
    values = next;
    if (isFirst) render({ model, el });
    else listeners.get("change:state")?.({ id: "" });
  };
  socket.addEventListener("message", ({ data }) => {
    const message = JSON.parse(data as string) as { model: Model } | { reply: Reply };
    if ("model" in message) change(message.model);
    else listeners.get("msg:custom")?.(message.reply);
  });
  socket.addEventListener("close", () => {
    const error = "The connection to halide-nb explore has closed, so this page is out of date.";
    if (values) change({ ...values, state: { ...values.state, error } });
    else el.append(error);
  });
}

/** What a page holds. Versions share equal panes, so `panes` has indices into `contents`. */
type Saved = [state: State, panes: Record<string, number>, contents: object[]];

export function renderPage(parent: HTMLElement, [state, panes, contents]: Saved): void {
  const newest = Math.max(state.versions.length - 1, 0);
  const host: Host = {
    state: () => state,
    onChange: () => undefined,
    fetch<Value>(version: number, name: Subject, view: View = {}) {
      const value = contents[panes[keyOf(version, name, view)] ?? -1];
      if (value) return Promise.resolve(value as Value);
      const which = `version ${version}${view.target ? ` on ${view.target}` : ""}`;
      return Promise.reject(new Error(`This page does not have that for ${which}.`));
    },
    offers: (name) => (name === "history" ? newest > 0 : `${newest}/${name}` in panes),
  };
  new ExplorerView(parent, host);
}

export default { render } satisfies AnyWidget<Model>;
