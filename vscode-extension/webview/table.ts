/** The preview's table: failed rows, changed cells, sorting, pinned columns, profiles and row selection. */

import type { FailedRow, Location, Preview, PreviewColumn, PreviewView } from "../src/protocol";
import { createElement, createSpan, replaceChildren, sendMessage } from "./page";
import { drawProfile } from "./profile";

const NUMERIC_TYPE_PATTERN = /^(int|float|decimal|numeric|number)\??$/;
const MARKER_BY_ROW_STATUS = { added: "+", changed: "~", removed: "−", failed: "✕" };

/** `undefined` marks a column that a failed row does not have. */
type Cell = string | null | undefined;

interface Row {
  /** Unique within the table. */
  key: string;
  label: string;
  /** Identifies the row to the server. A job's events and removed rows have none. */
  id: string | null;
  cells: Cell[];
  status: string;
  previousCells: Map<string, string | null>;
}

export class PreviewTable {
  readonly element = createElement("main", { className: "sheet", tabIndex: 0, ariaLabel: "Rows" });
  showsProfiles = false;
  showsOnlyDifferences = false;
  private preview: PreviewView | undefined;
  private readonly pinnedColumnNames = new Set<string>();
  private selectedRowKey: string | undefined;
  private drawnRows: Row[] = [];

  constructor(private readonly onSelectionChange: () => void) {}

  get selectedRow(): Row | undefined {
    return this.drawnRows.find(({ key }) => key === this.selectedRowKey);
  }

  update(preview: PreviewView | undefined): void {
    if (preview?.node !== this.preview?.node) this.selectedRowKey = undefined;
    this.preview = preview;
    this.draw();
  }

  /** The selected row, or else all displayed rows, with a header. Tab-separated, as spreadsheets expect. */
  formatAsText(): string {
    const columns = this.getOrderedColumns();
    const rows = this.selectedRow ? [this.selectedRow] : this.drawnRows.filter(isOutputRow);
    const quoteCell = (cell: Cell) =>
      cell && /["\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : (cell ?? "");
    const lines = [
      columns.map(({ name }) => name),
      ...rows.map(({ cells }) => columns.map(({ index }) => cells[index])),
    ];
    return lines.map((cells) => `${cells.map(quoteCell).join("\t")}\n`).join("");
  }

  draw(): void {
    this.drawnRows = [];
    replaceChildren(this.element, this.preview ? [this.drawTable(this.preview)] : []);
    this.positionPinnedColumns();
    this.onSelectionChange();
  }

  private drawTable(preview: Preview): HTMLElement {
    const columns = this.getOrderedColumns();
    const failureRows = preview.errors.flatMap((failure, index) => {
      const cellByColumn = new Map(Object.entries(failure.cells));
      const cells = preview.columns.map(({ name }) => cellByColumn.get(name));
      const row = createRow(`failed:${index}`, "", cells, "failed", failure.rowId);
      const messageRow = drawFailureMessage(failure, index, columns.length);
      return failure.row === null ? [messageRow] : [this.drawRow(row, columns), messageRow];
    });
    const rows = this.getRows(preview);
    const profileCells = this.showsProfiles ? columns.map((column) => this.drawProfileCell(column)) : [];
    return createElement(
      "table",
      {},
      createElement(
        "thead",
        {},
        createElement("tr", {}, createElement("td"), ...columns.map((column) => this.drawHeading(column))),
        this.showsProfiles && createElement("tr", {}, createElement("td"), ...profileCells),
      ),
      createElement("tbody", { className: "failed" }, ...failureRows),
      createElement("tbody", {}, ...rows.map((row) => this.drawRow(row, columns))),
      rows.length === 0 && createElement("caption", {}, "No rows"),
    );
  }

  private getOrderedColumns(): IndexedColumn[] {
    const columns = (this.preview?.columns ?? []).map((column, index) => ({
      ...column,
      index,
      isNumeric: NUMERIC_TYPE_PATTERN.test(column.type),
      isPinned: this.pinnedColumnNames.has(column.name),
    }));
    return columns.sort((left, right) => Number(right.isPinned) - Number(left.isPinned));
  }

  private getRows({ cells, rowIds, diff }: Preview): Row[] {
    const rows = cells.map((rowCells, index) => {
      const { status = "unchanged", previous = {} } = diff?.rows[index] ?? {};
      const row = createRow(`row:${index}`, String(index + 1), rowCells, status, rowIds[index]);
      return { ...row, previousCells: new Map(Object.entries(previous)) };
    });
    rows.push(
      ...(diff?.removed ?? []).map((rowCells, index) => createRow(`removed:${index}`, "", rowCells, "removed")),
    );
    return rows.filter(({ status }) => !(diff && this.showsOnlyDifferences && status === "unchanged"));
  }

  private drawHeading({ name, type, change, isNumeric, isPinned }: IndexedColumn): HTMLElement {
    const sort = this.preview?.sort?.column === name ? this.preview.sort : undefined;
    const cycleSort = () => {
      this.selectedRowKey = undefined;
      sendMessage({
        type: "sort",
        sort: sort?.descending ? undefined : { column: name, descending: sort !== undefined },
      });
    };
    const togglePin = () => {
      if (!this.pinnedColumnNames.delete(name)) this.pinnedColumnNames.add(name);
      this.draw();
    };
    const pinButtonProperties = {
      id: `pin:${name}`,
      className: "pin",
      ariaLabel: `Pin ${name}`,
      ariaPressed: String(isPinned),
    };
    return createElement(
      "th",
      {
        scope: "col",
        className: joinClasses(isNumeric && "number", isPinned && "pinned"),
        ariaSort: sort ? (sort.descending ? "descending" : "ascending") : "none",
      },
      createElement(
        "button",
        { id: `sort:${name}`, className: "name", title: "Sort the whole sample", onclick: cycleSort },
        name,
      ),
      createElement("button", { ...pinButtonProperties, title: "Pin this column", onclick: togglePin }),
      createSpan("type", type, change && createSpan(`change ${change}`, change)),
    );
  }

  private drawProfileCell({ profile, isPinned }: IndexedColumn): HTMLElement {
    return createElement("td", { className: joinClasses("profile", isPinned && "pinned") }, ...drawProfile(profile));
  }

  private drawRow(row: Row, columns: IndexedColumn[]): HTMLElement {
    this.drawnRows.push(row);
    const isSelected = row.key === this.selectedRowKey;
    const onclick = () => {
      if (!document.getSelection()?.isCollapsed) return; // The user is selecting text.
      this.selectedRowKey = isSelected ? undefined : row.key;
      this.draw();
    };
    const label = `${MARKER_BY_ROW_STATUS[row.status as keyof typeof MARKER_BY_ROW_STATUS] ?? ""} ${row.label}`.trim();
    const selectButtonProperties = { id: row.key, title: "Select this row", ariaPressed: String(isSelected) };
    return createElement(
      "tr",
      { className: joinClasses(`row-${row.status}`, isSelected && "selected"), onclick },
      createElement("th", { scope: "row" }, createElement("button", selectButtonProperties, label)),
      ...columns.map((column) => drawCell(row, column, !this.preview?.diff)),
    );
  }

  /** A sticky cell needs the total width of the sticky cells to its left. */
  private positionPinnedColumns(): void {
    const headings = [...(this.element.querySelector("thead tr")?.children ?? [])];
    const widths = headings.map((cell) => cell.getBoundingClientRect().width);
    for (const cell of this.element.querySelectorAll<HTMLTableCellElement>(".pinned")) {
      cell.style.left = `${widths.slice(0, cell.cellIndex).reduce((total, width) => total + width, 0)}px`;
    }
  }
}

type IndexedColumn = PreviewColumn & { index: number; isNumeric: boolean; isPinned: boolean };

function createRow(key: string, label: string, cells: Cell[], status: string, id: string | null = null): Row {
  return { key, label, id, cells, status, previousCells: new Map() };
}

function isOutputRow({ status }: Row): boolean {
  return status !== "failed" && status !== "removed";
}

/** A diff uses color for changed cells, so it replaces the marks of new and changed columns. */
function drawCell(row: Row, column: IndexedColumn, marksColumnChanges: boolean): HTMLElement {
  const [value, previousValue] = [row.cells[column.index], row.previousCells.get(column.name)];
  const changeClass = previousValue !== undefined ? "differs" : marksColumnChanges && column.change;
  const className = joinClasses(column.isNumeric && "number", column.isPinned && "pinned", changeClass);
  const previousValueElement = previousValue !== undefined && createElement("del", {}, drawValue(previousValue));
  return createElement("td", { className, title: value ?? "" }, previousValueElement, drawValue(value));
}

function drawValue(value: Cell): Node | string {
  return value === null || value === "" ? createSpan("absent", value === null ? "null" : "empty") : (value ?? "");
}

function drawFailureMessage(failure: FailedRow, index: number, columnCount: number): HTMLElement {
  const createLink = (idPrefix: string, label: string, { uri, range }: Location) => {
    const onclick = () => sendMessage({ type: "reveal", location: { uri, range }, focus: true });
    return createElement("button", { id: `${idPrefix}:${index}`, className: "link", onclick }, label);
  };
  const sourceLink = failure.source && createLink("source", failure.source.label, failure.source);
  const reasonElement = createElement(
    "div",
    {},
    createSpan("message", failure.message),
    createLink("code", "Go to the code", failure),
    sourceLink,
  );
  return createElement(
    "tr",
    { className: "reason" },
    createElement("th"),
    createElement("td", { colSpan: Math.max(columnCount, 1) }, reasonElement),
  );
}

function joinClasses(...classNames: (string | false | null)[]): string {
  return classNames.filter(Boolean).join(" ");
}
