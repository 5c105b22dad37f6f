/** The preview panel: its toolbars, the table of a node's rows, and the trace below it. */

import type { PreviewView } from "../src/protocol";
import { createElement, createSpan, initializePage, sendMessage, showErrorBanner } from "./page";
import { PreviewTable } from "./table";

const LABEL_BY_DIFF_BASE = new Map([
  ["", "No comparison"],
  ["saved", "Compare with saved"],
  ["HEAD", "Compare with HEAD"],
]);

const table = new PreviewTable(updateRowActions);
const nodePicker = createElement("select", {
  ariaLabel: "Node",
  onchange: () => sendMessage({ type: "preview", node: nodePicker.value }),
});
const summaryLabel = createSpan("summary");
const diffPicker = createElement("select", {
  ariaLabel: "Comparison",
  onchange: () => sendMessage({ type: "diff", base: diffPicker.value || null }),
});
const filterInput = createElement("input", {
  type: "search",
  className: "filter",
  ariaLabel: "Filter",
  placeholder: "Filter by a CXL condition",
  spellcheck: false,
});
const traceButton = createButton("Trace", "Follow the selected row through the pipeline", () =>
  sendRowAction("traceRow"),
);
const testCreationButton = createButton("Create test", "Create a test from the selected row", () =>
  sendRowAction("createTest"),
);
const profileButton = createToggleButton("Profile", "Show each column's profile", "showsProfiles");
const differencesButton = createToggleButton("Only differences", "Hide the unchanged rows", "showsOnlyDifferences");
const copyButton = createButton("Copy", "Copy the selected row, or all rows", () =>
  sendMessage({ type: "copy", text: table.formatAsText() }),
);
const diffSummaryLabel = createSpan("summary");
const diffBar = createElement("div", { className: "toolbar diff", hidden: true }, diffSummaryLabel, differencesButton);
const sampleOfferBar = createElement("div", { className: "toolbar", hidden: true });
const progressLabel = createSpan("summary");
const cancelButton = createButton("Cancel", "Stop filtering", () => sendMessage({ type: "filter", condition: "" }));
const filterStatusToolbar = createElement(
  "div",
  { className: "toolbar", role: "status", hidden: true },
  progressLabel,
  cancelButton,
);
const traceElement = createElement("pre", { tabIndex: 0 });
const tracePane = createElement(
  "details",
  { className: "trace", hidden: true },
  createElement("summary", {}, "Trace"),
  traceElement,
);
const toolbar = createElement(
  "header",
  {},
  createElement("div", { className: "toolbar" }, nodePicker, summaryLabel, diffPicker),
  createElement(
    "div",
    { className: "toolbar" },
    filterInput,
    traceButton,
    testCreationButton,
    profileButton,
    copyButton,
  ),
  diffBar,
  sampleOfferBar,
  filterStatusToolbar,
);
let renderedNodeName: string | undefined;
let appliedFilter = "";

// Fires on Enter, and when the field's clear button is pressed.
filterInput.addEventListener("search", () => sendMessage({ type: "filter", condition: filterInput.value.trim() }));

initializePage<PreviewView>(toolbar, [table.element, tracePane], drawPreview, (update) => {
  if ("rowTrace" in update) return showTrace(update.rowTrace);
  filterStatusToolbar.hidden = !("progress" in update);
  if ("progress" in update) progressLabel.textContent = update.progress;
});

function drawPreview(preview: PreviewView): void {
  const isJob = preview.trace !== undefined;
  const errorMessage = preview.filterError ?? (preview.available ? "" : preview.summary);
  nodePicker.replaceChildren(...preview.choices.map((name) => new Option(name, name, false, name === preview.node)));
  nodePicker.value = preview.node;
  summaryLabel.textContent = errorMessage ? "" : preview.summary;
  if (preview.filter !== appliedFilter) filterInput.value = preview.filter;
  appliedFilter = preview.filter;
  drawSampleOffers(preview);
  if (errorMessage) showErrorBanner(errorMessage);
  // The previous rows stay while the same node has an error.
  if (errorMessage && preview.node === renderedNodeName) return;
  for (const control of [filterInput, diffPicker, traceButton, testCreationButton, profileButton])
    control.hidden = isJob;
  drawDiffControls(preview);
  table.update(errorMessage ? undefined : preview);
  // A row's trace describes the earlier text, so it is closed.
  showTrace(preview.trace ?? "");
  renderedNodeName = preview.node;
}

function drawDiffControls({ diff }: PreviewView): void {
  const base = diff?.base ?? "";
  const labelByBase = new Map([...LABEL_BY_DIFF_BASE, [base, LABEL_BY_DIFF_BASE.get(base) ?? `Compare with ${base}`]]);
  diffPicker.replaceChildren(
    ...[...labelByBase].map(([value, label]) => new Option(label, value, false, value === base)),
  );
  diffBar.hidden = !diff;
  diffSummaryLabel.textContent = diff?.summary ?? "";
}

function drawSampleOffers({ sampleOffers }: PreviewView): void {
  const buttons = sampleOffers.map(({ node, host }) =>
    createElement(
      "button",
      { className: "action primary", onclick: () => sendMessage({ type: "fetchSample", node }) },
      `Fetch a sample of ${node} from ${host}`,
    ),
  );
  sampleOfferBar.replaceChildren(...buttons);
  sampleOfferBar.hidden = buttons.length === 0;
}

function showTrace(text: string): void {
  if (tracePane.hidden) tracePane.open = true;
  traceElement.textContent = text;
  tracePane.hidden = !text;
}

function updateRowActions(): void {
  for (const button of [traceButton, testCreationButton]) button.disabled = !table.selectedRow?.id;
}

function sendRowAction(type: "traceRow" | "createTest"): void {
  const rowId = table.selectedRow?.id;
  if (rowId) sendMessage({ type, rowId });
}

function createButton(label: string, title: string, onclick: () => void): HTMLButtonElement {
  return createElement("button", { className: "action", title, onclick }, label);
}

function createToggleButton(label: string, title: string, option: "showsProfiles" | "showsOnlyDifferences") {
  const button = createButton(label, title, () => {
    table[option] = !table[option];
    button.ariaPressed = String(table[option]);
    table.draw();
  });
  button.ariaPressed = "false";
  return button;
}
