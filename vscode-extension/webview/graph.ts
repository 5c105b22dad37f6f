/** The graph panel: nodes with their row counts and errors, and the lineage of a chosen column. */

import type { GraphNode, GraphView } from "../src/protocol";
import { computeLayout, findNeighbor, type Layout, NODE_SIZE, type Point } from "./layout";
import { createElement, createSpan, initializePage, replaceChildren, sendMessage } from "./page";
import { Viewport } from "./viewport";

const ZOOM_STEP_FACTOR = 1.25;
const DIRECTION_BY_ARROW_KEY: Record<string, Point> = {
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
};

let view: GraphView;
let layout: Layout;
let selectedNodeName: string | undefined;

const graphElement = createElement("div", { className: "drawing", role: "group", ariaLabel: "Nodes" });
const viewport = new Viewport(graphElement);
const detailsPane = createElement("footer", { className: "details" });
const noteLabel = createSpan("summary");
const searchInput = createElement("input", { type: "search", placeholder: "Find a node", ariaLabel: "Find a node" });
const toolbar = createElement(
  "header",
  { className: "toolbar" },
  searchInput,
  noteLabel,
  createToolButton("−", "Zoom out", () => viewport.zoomBy(1 / ZOOM_STEP_FACTOR)),
  createToolButton("+", "Zoom in", () => viewport.zoomBy(ZOOM_STEP_FACTOR)),
  createToolButton("Fit", "Fit the whole graph", () => viewport.zoomToFit()),
);

searchInput.addEventListener("input", revealSearchMatch);
searchInput.addEventListener("keyup", ({ key }) => key === "Enter" && revealSearchMatch()?.focus());
document.addEventListener("keydown", ({ key }) => key === "Escape" && selectNode(undefined));

// Opening the preview below shrinks this panel.
window.addEventListener("resize", () =>
  requestAnimationFrame(() =>
    document.getElementById(`node:${selectedNodeName}`)?.scrollIntoView({ block: "nearest" }),
  ),
);

initializePage<GraphView>(toolbar, [viewport.element, detailsPane], (newView) => {
  const isNewFile = newView.uri !== view?.uri;
  view = newView;
  layout = computeLayout(view.graph, layout);
  viewport.resize(layout);
  drawGraph();
  if (isNewFile) graphElement.querySelector(".node")?.scrollIntoView({ block: "center", inline: "center" });
});

function drawGraph(): void {
  const { nodes, edges } = view.graph;
  const selectedNode = nodes.find(({ name }) => name === selectedNodeName);
  const highlightedColumnsByNode = getHighlightedColumns();
  const portLabels = edges.flatMap(({ port, rows }, index) => {
    const labelPosition = layout.edges[index]?.labelPosition;
    return port && labelPosition
      ? [
          setPosition(
            createSpan("port", port, rows !== null && createSpan("rows", formatRowCount(rows))),
            labelPosition,
          ),
        ]
      : [];
  });
  noteLabel.textContent = view.graph.note;
  graphElement.classList.toggle("tracing", view.lineage !== null);
  replaceChildren(graphElement, [
    drawEdges(highlightedColumnsByNode),
    ...portLabels,
    ...nodes.map((node) => drawNode(node, highlightedColumnsByNode, selectedNode ?? nodes[0])),
  ]);
  replaceChildren(
    detailsPane,
    selectedNode ? drawDetails(selectedNode) : [createSpan("hint", "Select a node to see its columns and trace one.")],
  );
}

/** The columns of the chosen lineage, by node. */
function getHighlightedColumns(): Map<string, Set<string>> {
  const highlightedColumnsByNode = new Map<string, Set<string>>();
  const { lineage } = view;
  for (const { node, column } of lineage ? [...lineage.upstream, lineage, ...lineage.downstream] : []) {
    highlightedColumnsByNode.set(node, (highlightedColumnsByNode.get(node) ?? new Set<string>()).add(column));
  }
  return highlightedColumnsByNode;
}

function drawEdges(highlightedColumnsByNode: Map<string, unknown>): SVGElement {
  const arrowheadAttributes = {
    id: "tip",
    viewBox: "0 0 8 8",
    refX: "7",
    refY: "4",
    markerWidth: "5",
    markerHeight: "5",
    orient: "auto",
  };
  const edgePaths = view.graph.edges.map(({ from, to }, index) =>
    createSvgElement("path", {
      class: highlightedColumnsByNode.has(from) && highlightedColumnsByNode.has(to) ? "edge highlighted" : "edge",
      d: layout.edges[index]?.path ?? "",
    }),
  );
  return createSvgElement(
    "svg",
    { "aria-hidden": "true" },
    createSvgElement("marker", arrowheadAttributes, createSvgElement("path", { d: "M0 0L8 4L0 8Z" })),
    ...edgePaths,
  );
}

function drawNode(
  node: GraphNode,
  highlightedColumnsByNode: Map<string, Set<string>>,
  tabbableNode: GraphNode | undefined,
): HTMLElement {
  const tracedColumnsText = [...(highlightedColumnsByNode.get(node.name) ?? [])].join(", ");
  const caption =
    tracedColumnsText || node.flow || `${node.columns.length} column${node.columns.length === 1 ? "" : "s"}`;
  const errorBadge = node.errors > 0 && createSpan("errors", `${node.errors} error${node.errors === 1 ? "" : "s"}`);
  const button = createElement(
    "button",
    {
      id: `node:${node.name}`,
      className: "node",
      title: `${node.name}\n${caption}`,
      tabIndex: node === tabbableNode ? 0 : -1,
      ariaPressed: String(node.name === selectedNodeName),
      onclick: () => selectNode(node),
      ondblclick: () => revealNode(node, true),
      onkeydown: (event) => moveFocus(event, node),
    },
    createSpan("kind", node.type, errorBadge),
    createSpan("name", node.name),
    createSpan(tracedColumnsText ? "caption traced" : node.failed > 0 ? "caption failing" : "caption", caption),
  );
  button.dataset.type = node.type;
  button.classList.toggle("highlighted", highlightedColumnsByNode.has(node.name));
  button.classList.toggle("broken", node.errors > 0);
  Object.assign(button.style, { width: `${NODE_SIZE.width}px`, height: `${NODE_SIZE.height}px` });
  return setPosition(button, layout.centerByNode.get(node.name) ?? { x: 0, y: 0 });
}

function drawDetails(node: GraphNode): HTMLElement[] {
  const columnButtons = node.columns.map(({ name, type }) => {
    const isTraced = view.lineage?.node === node.name && view.lineage.column === name;
    const onclick = () => sendMessage({ type: "trace", column: isTraced ? null : { node: node.name, column: name } });
    const properties = { id: `column:${name}`, className: "column", ariaPressed: String(isTraced), onclick };
    return createElement("button", { ...properties, title: "Trace this column" }, name, createSpan("type", type));
  });
  const previewButton = createToolButton("Preview", "Preview this node's rows", () =>
    sendMessage({ type: "preview", node: node.name }),
  );
  return [
    createElement(
      "div",
      { className: "heading" },
      createSpan("name", node.name),
      createSpan("summary", node.flow),
      previewButton,
    ),
    createElement("div", { className: "columns", role: "group", ariaLabel: "Columns" }, ...columnButtons),
  ];
}

function selectNode(node: GraphNode | undefined): void {
  selectedNodeName = node?.name;
  if (node) revealNode(node, false);
  else sendMessage({ type: "trace", column: null });
  drawGraph();
}

function revealNode({ range }: GraphNode, shouldFocus: boolean): void {
  sendMessage({ type: "reveal", location: { uri: view.uri, range }, focus: shouldFocus });
}

function moveFocus(event: KeyboardEvent, node: GraphNode): void {
  const direction = DIRECTION_BY_ARROW_KEY[event.key];
  if (!direction) return;
  event.preventDefault();
  document.getElementById(`node:${findNeighbor(layout, node.name, direction) ?? node.name}`)?.focus();
}

/** Shows the node that best matches the search box: the one with the shortest name that contains its text. */
function revealSearchMatch(): HTMLElement | null {
  const nodeNames = view.graph.nodes.map(({ name }) => name).sort((left, right) => left.length - right.length);
  const matchingName =
    searchInput.value && nodeNames.find((name) => name.toLowerCase().includes(searchInput.value.toLowerCase()));
  const button = matchingName ? document.getElementById(`node:${matchingName}`) : null;
  graphElement.querySelector(".found")?.classList.remove("found");
  button?.classList.add("found");
  if (button) viewport.centerOn(button);
  return button;
}

function createToolButton(label: string, title: string, onclick: () => void): HTMLButtonElement {
  return createElement("button", { id: `tool:${label}`, className: "tool", title, ariaLabel: title, onclick }, label);
}

function setPosition(element: HTMLElement, { x, y }: Point): HTMLElement {
  Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
  return element;
}

function formatRowCount(rowCount: number): string {
  return rowCount.toLocaleString("en-US");
}

function createSvgElement(tag: string, attributes: Record<string, string>, ...children: SVGElement[]): SVGElement {
  const svgElement = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) svgElement.setAttribute(name, value);
  svgElement.append(...children);
  return svgElement;
}
