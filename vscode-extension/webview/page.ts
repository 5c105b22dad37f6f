/** Helpers for both panels: creating elements, and messaging the extension. */

import type { PanelMessage, PanelUpdate } from "../src/protocol";

type Child = Node | string | null | false;

const extensionApi = acquireVsCodeApi();
const errorBanner = createElement("p", { className: "notice", role: "status" }, "Loading…");

export function sendMessage(message: PanelMessage): void {
  extensionApi.postMessage(message);
}

/** Strings become text nodes, so a file's content is never parsed as HTML. */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const newElement = Object.assign(document.createElement(tag), properties);
  newElement.append(...children.filter((child) => child !== null && child !== false));
  return newElement;
}

export function createSpan(className: string, ...children: Child[]): HTMLSpanElement {
  return createElement("span", { className }, ...children);
}

/** Replaces an element's children. If one of them had the focus, the new child with the same id receives it. */
export function replaceChildren(parent: Element, children: Node[]): void {
  const focusedId = document.hasFocus() && parent.contains(document.activeElement) ? document.activeElement?.id : "";
  parent.replaceChildren(...children);
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}

/** Lays out the page, and draws each view that arrives. */
export function initializePage<View>(
  toolbar: HTMLElement,
  sections: HTMLElement[],
  drawView: (view: View) => void,
  onUpdate?: (update: PanelUpdate<View>) => void,
): void {
  document.body.append(toolbar, errorBanner, ...sections);
  window.addEventListener("message", ({ data: update }: MessageEvent<PanelUpdate<View>>) => {
    onUpdate?.(update);
    if ("view" in update || "errorMessage" in update)
      showErrorBanner("errorMessage" in update ? update.errorMessage : "");
    if ("view" in update) drawView(update.view);
  });
  // VS Code restores only a webview that has a state.
  extensionApi.setState({});
  sendMessage({ type: "ready" });
}

/** The last view stays, dimmed, under the message, so the panel does not flicker while a line is incomplete. */
export function showErrorBanner(message: string): void {
  errorBanner.textContent = message;
  document.body.classList.toggle("outdated", message !== "");
}
