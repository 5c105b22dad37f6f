/** The payloads of the server's commands and notifications, and the messages between the extension and its panels. */

export interface Range {
  start: { line: number; character: number };
  end: { line: number; character: number };
}

export interface Location {
  uri: string;
  range: Range;
}

export interface SortOrder {
  column: string;
  descending: boolean;
}

export interface CommandTarget {
  uri: string;
  node?: string;
  /** Selects the node to preview if `node` is absent. */
  position?: Range["start"];
  /** A CXL condition that selects the previewed rows from the whole input. */
  filter?: string;
  sort?: SortOrder;
  /** Whether the request repeats an earlier one, and so must not prompt the user. */
  refresh?: boolean;
}

/** The argument of a test's lenses: `names` for Run, and `name` for Debug. */
export interface TestTarget extends CommandTarget {
  names?: string[];
  name?: string;
}

export interface TestListing<Test = { name: string; range: Range }> {
  uri: string;
  tests: Test[];
}

export interface TestResult {
  name: string;
  range: Range;
  status: "passed" | "failed" | "error";
  message: string;
  /** `diff` has the expected and the actual rows. */
  failures: { range: Range; message: string; diff?: [string, string] | null }[];
  durationMs: number;
}

export interface FileStatus {
  uri: string;
  kind: string | null;
  channel: string | null;
}

export interface ChannelChange {
  /** The channel's catalog id. */
  channel: string;
  /** The file with the channel's overrides. */
  uri: string;
  changedUris: string[];
}

export interface MissingPreconditions {
  missingVariables: string[];
  missingExtras: string[];
  /** The command line that installs `missingExtras` for the server. */
  installCommand: string[] | null;
}

export interface DryRunResult extends MissingPreconditions {
  ok: boolean;
  diagnostics: { severity: string; message: string }[];
}

export interface RunResult extends MissingPreconditions {
  exitCode: number;
  outputs: { node: string; path: string; rows: number }[];
  deadLetters: number;
  deadLetterPaths: string[];
  /** The label of the channel that the run used. */
  channel: string | null;
  message: string;
}

export interface Column {
  name: string;
  type: string;
}

export interface GraphNode {
  name: string;
  type: string;
  range: Range;
  columns: Column[];
  errors: number;
  /** Row counts as a sentence, once a preview has them. */
  flow: string | null;
  failed: number;
}

export interface Graph {
  nodes: GraphNode[];
  edges: { from: string; to: string; port: string | null; rows: number | null }[];
  /** A note that the counts come from a sample, or why there are none. */
  note: string;
}

export interface NodeColumn {
  node: string;
  column: string;
}

export interface Lineage {
  upstream: NodeColumn[];
  downstream: NodeColumn[];
}

export interface FailedRow extends Location {
  row: number | null;
  rowId: string | null;
  message: string;
  /** The row's location in its data file. */
  source: (Location & { label: string }) | null;
  cells: Record<string, string | null>;
}

export interface ColumnProfile {
  nulls: number;
  distinct: number;
  min: string | null;
  max: string | null;
  histogram: { label: string; count: number }[];
}

export interface PreviewColumn extends Column {
  change: "new" | "changed" | null;
  profile?: ColumnProfile;
}

export interface PreviewDiff {
  base: string;
  summary: string;
  /** One for each row. `previous` has only the cells that changed. */
  rows: { status: "added" | "changed" | "unchanged"; previous: Record<string, string | null> }[];
  removed: (string | null)[][];
}

export interface Preview {
  node: string;
  /** Everything in the file that can be previewed. */
  choices: string[];
  summary: string;
  /** If false, `summary` says why there are no rows. */
  available: boolean;
  columns: PreviewColumn[];
  /** The rows as text, since JavaScript's numbers would round large integers and decimals. */
  cells: (string | null)[][];
  /** One for each row of a pipeline, to trace it or create a test from it. */
  rowIds: string[];
  errors: FailedRow[];
  filterError: string | null;
  /** The REST sources that have no rows until the user fetches a sample. */
  sampleOffers: { node: string; host: string }[];
  diff?: PreviewDiff;
  /** For a job, what each action does. */
  trace?: string;
}

/** The argument type and the result type of each server command. */
export interface CommandSignatures {
  "clinker.run": [CommandTarget, RunResult];
  "clinker.dryRun": [CommandTarget, DryRunResult];
  "clinker.explain": [CommandTarget, { text: string }];
  "clinker.preview": [CommandTarget & { limit: number; refresh: boolean }, Preview];
  "clinker.fetchSample": [CommandTarget, { rows: number; error: string | null }];
  "clinker.diff": [CommandTarget & { base: string | null }, { text: string; error: string | null }];
  "clinker.trace": [CommandTarget & { rowId?: string; where?: string }, { text: string }];
  "clinker.createTest": [CommandTarget & { rowId: string }, Location];
  "clinker.tests": [{ uri?: string }, TestListing[]];
  "clinker.test": [TestTarget, TestListing<TestResult> & { text: string }];
  "clinker.graph": [CommandTarget, Graph];
  "clinker.lineage": [CommandTarget & NodeColumn, Lineage];
  "clinker.channels": [CommandTarget, { channel: string; label: string }[]];
  "clinker.createChannel": [CommandTarget & { name: string }, ChannelChange];
  "clinker.convertChannel": [CommandTarget, ChannelChange];
  "clinker.channelValues": [CommandTarget, { text: string }];
  "clinker.selectChannel": [CommandTarget & { channel: string | null }, unknown];
}

export interface GraphView {
  uri: string;
  graph: Graph;
  lineage: (Lineage & NodeColumn) | null;
}

export type PreviewView = Preview & { filter: string; sort?: SortOrder };

export type PanelUpdate<View> = { view: View } | { errorMessage: string } | { progress: string } | { rowTrace: string };

export type PanelMessage =
  | { type: "ready" }
  | { type: "reveal"; location: Location; focus: boolean }
  | { type: "preview" | "fetchSample"; node: string }
  | { type: "sort"; sort?: SortOrder }
  | { type: "filter"; condition: string }
  | { type: "diff"; base: string | null }
  | { type: "traceRow" | "createTest"; rowId: string }
  | { type: "copy"; text: string }
  | { type: "trace"; column: NodeColumn | null };
