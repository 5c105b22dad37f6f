/** Computes the positions of the graph's nodes and edges. */

import { layout as applyLayout, graphlib } from "@dagrejs/dagre";
import { curveBasis, line } from "d3-shape";
import type { Graph } from "../src/protocol";

export const NODE_SIZE = { width: 176, height: 58 };
const EDGE_STUB_LENGTH = 16;
const LABEL_METRICS = { characterWidth: 6.5, extraCharacters: 8, height: 16 };

export interface Point {
  x: number;
  y: number;
}

export interface Layout {
  /** Equal for graphs with the same nodes and edges, so most keystrokes need no new layout. */
  structureKey: string;
  width: number;
  height: number;
  centerByNode: Map<string, Point>;
  /** In the order of the graph's edges. */
  edges: { path: string; labelPosition: Point }[];
}

const createCurvePath = line<Point>(
  ({ x }) => x,
  ({ y }) => y,
).curve(curveBasis);

export function computeLayout({ nodes, edges }: Graph, previousLayout: Layout | undefined): Layout {
  const structureKey = JSON.stringify([
    nodes.map(({ name }) => name),
    edges.map(({ from, to, port }) => [from, to, port]),
  ]);
  if (structureKey === previousLayout?.structureKey) return previousLayout;

  const graph = new graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: "TB", nodesep: 18, ranksep: 40, marginx: 16, marginy: 16 });
  // Node ids are indexes, since the library uses them as object keys and a node may be named `__proto__`.
  const idByNode = new Map(nodes.map(({ name }, index) => [name, String(index)]));
  for (const id of idByNode.values()) graph.setNode(id, { ...NODE_SIZE });
  const edgeIds = edges.map(({ from, to, port }, index) => {
    const edgeId = { v: idByNode.get(from) ?? "", w: idByNode.get(to) ?? "", name: String(index) };
    const labelWidth = port ? (port.length + LABEL_METRICS.extraCharacters) * LABEL_METRICS.characterWidth : 0;
    graph.setEdge(edgeId, port ? { width: labelWidth, height: LABEL_METRICS.height, labelpos: "c" } : {});
    return edgeId;
  });
  applyLayout(graph);

  // The library puts later nodes to the left. Mirroring puts them in the order of the file.
  const width = Math.max(graph.graph().width ?? 0, 0);
  const mirrorPoint = ({ x, y }: Point, offsetY = 0) => ({ x: width - x, y: y + offsetY });
  const routeEdge = (edgeId: (typeof edgeIds)[number]) => {
    const [fromNode, toNode, edge] = [graph.node(edgeId.v), graph.node(edgeId.w), graph.edge(edgeId)];
    const bendPoints: Point[] = edge.points.slice(1, -1).map((point: Point) => mirrorPoint(point));
    const startPoints = [NODE_SIZE.height / 2, NODE_SIZE.height / 2 + EDGE_STUB_LENGTH].map((offsetY) =>
      mirrorPoint(fromNode, offsetY),
    );
    const endPoints = [NODE_SIZE.height / 2 + EDGE_STUB_LENGTH, NODE_SIZE.height / 2].map((offsetY) =>
      mirrorPoint(toNode, -offsetY),
    );
    return {
      path: createCurvePath([...startPoints, ...bendPoints, ...endPoints]) ?? "",
      labelPosition: mirrorPoint(edge),
    };
  };
  return {
    structureKey,
    width,
    height: Math.max(graph.graph().height ?? 0, 0),
    centerByNode: new Map([...idByNode].map(([name, id]) => [name, mirrorPoint(graph.node(id))])),
    edges: edgeIds.map(routeEdge),
  };
}

/** The node that an arrow key leads to: the nearest in that direction, preferring a small lateral distance. */
export function findNeighbor({ centerByNode }: Layout, nodeName: string, direction: Point): string | undefined {
  const origin = centerByNode.get(nodeName) ?? { x: 0, y: 0 };
  const candidates = [...centerByNode].map(([candidateName, { x, y }]) => ({
    candidateName,
    forwardDistance: (x - origin.x) * direction.x + (y - origin.y) * direction.y,
    lateralDistance: Math.abs((x - origin.x) * direction.y + (y - origin.y) * direction.x),
  }));
  const getCost = ({ forwardDistance, lateralDistance }: { forwardDistance: number; lateralDistance: number }) =>
    forwardDistance + lateralDistance * (direction.x ? 10 : 0.3);
  return candidates
    .filter(({ forwardDistance }) => forwardDistance > 0)
    .sort((left, right) => getCost(left) - getCost(right))[0]?.candidateName;
}
