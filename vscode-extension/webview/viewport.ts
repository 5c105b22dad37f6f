/** A scrollable viewport that supports zooming and panning. */

import { createElement } from "./page";

const ZOOM_SETTINGS = { min: 0.02, max: 2, minLegible: 0.72, perWheelDelta: 0.002 };

export class Viewport {
  readonly element: HTMLElement;
  private contentSize = { width: 0, height: 0 };
  private scale = 1;
  /** Until the user zooms, the whole content is fitted if that is legible, and otherwise its width. */
  private isAutoZoom = true;

  constructor(private readonly contentElement: HTMLElement) {
    this.element = createElement("main", { className: "viewport" }, contentElement);
    this.element.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.element.addEventListener("pointermove", ({ buttons, movementX, movementY, target }) => {
      if (buttons === 1 && target !== this.element) this.element.scrollBy(-movementX, -movementY);
    });
    new ResizeObserver(() => this.resize(this.contentSize)).observe(this.element);
  }

  resize(contentSize: { width: number; height: number }): void {
    this.contentSize = contentSize;
    Object.assign(this.contentElement.style, { width: `${contentSize.width}px`, height: `${contentSize.height}px` });
    if (!this.isAutoZoom) return;
    const widthFitScale = Math.min(this.element.clientWidth / contentSize.width, 1);
    this.setScale(
      Math.max(
        this.getFitScale() >= ZOOM_SETTINGS.minLegible ? this.getFitScale() : widthFitScale,
        ZOOM_SETTINGS.minLegible,
      ),
    );
  }

  zoomBy(factor: number): void {
    this.isAutoZoom = false;
    this.setScale(this.scale * factor);
  }

  zoomToFit(): void {
    this.zoomBy(this.getFitScale() / this.scale);
  }

  /** Centers `target`, and zooms in if it is too small to read. */
  centerOn(target: Element): void {
    if (this.scale < ZOOM_SETTINGS.minLegible) this.zoomBy(1 / this.scale);
    target.scrollIntoView({ block: "center", inline: "center" });
  }

  private getFitScale(): number {
    const { offsetWidth, offsetHeight } = this.element;
    return Math.min((offsetWidth - 1) / this.contentSize.width, (offsetHeight - 1) / this.contentSize.height, 1);
  }

  private onWheel(event: WheelEvent): void {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.zoomBy(Math.exp(-event.deltaY * ZOOM_SETTINGS.perWheelDelta));
  }

  private setScale(requestedScale: number): void {
    const scale = Math.min(Math.max(requestedScale || 1, ZOOM_SETTINGS.min), ZOOM_SETTINGS.max);
    const scaleRatio = scale / this.scale;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.element;
    this.scale = scale;
    this.contentElement.style.zoom = String(scale);
    if (this.isAutoZoom) return;
    const getCenteredOffset = (scrollOffset: number, visibleLength: number) =>
      (scrollOffset + visibleLength / 2) * scaleRatio - visibleLength / 2;
    this.element.scrollTo(getCenteredOffset(scrollLeft, clientWidth), getCenteredOffset(scrollTop, clientHeight));
  }
}
