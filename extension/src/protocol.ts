/** What Python sends. `halide_nb/explorer/panes.py` is the other side of these types. */

export type PaneName = "schedule" | "conceptual_stmt" | "stmt" | "assembly" | "changes" | "output";

export interface Summary {
  number: number;
  seconds: number;
  time: string;
  timing: string;
  compilation: string;
  comparison: { verdict: "faster" | "slower" | "same"; text: string; previous: string } | null;
  check: { state: "pending" | "passed" | "failed" | "unchecked"; label: string; detail: string };
}

export interface State {
  title: string;
  subtitle: string;
  exportName: string;
  /** Oldest first. The last is shown until the reader picks another. */
  versions: Summary[];
  /** Why the newest schedule did not become a version. */
  error: string;
}

export interface Line {
  text: string;
  /** Highlighted ranges: start, end and the kind of token. */
  tokens: [number, number, string][];
  /** Statements. Lines that share one are counterparts, in whichever pane they are. */
  links?: number[];
  /** The link to this line's counterparts: its label, its description, and where they are. */
  jump?: [string, string, PaneName];
  /** A label within the text: start, end, and the index of the line that it leads to. */
  branch?: [number, number, number];
  change?: "added" | "removed" | "gap" | "heading";
}

export interface Code {
  lines: Line[];
  wraps?: boolean;
  /** The statement to start at. */
  focus?: number;
  /** The label and the line index of each part. */
  sections?: [string, number][];
}

export interface Picture {
  label: string;
  /** A data URL, or null for an array that is not an image. */
  url: string | null;
  description: string;
}

export interface Pictures {
  pictures: Picture[];
}

export interface Exported {
  outcome: "written" | "exists" | "failed";
  message: string;
}

/** Where the explorer gets its data: a kernel, or a saved page. */
export interface Host {
  state(): State;
  onChange(listener: () => void): void;
  /** A pane's contents, as JSON. */
  pane(version: number, name: PaneName): Promise<string>;
  /** Absent where there is no kernel to write the file. */
  export?: (version: number, path: string, replace: boolean) => Promise<Exported>;
}
