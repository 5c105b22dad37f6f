/** A column's profile: a histogram, and its nulls, distinct values and range. */

import type { ColumnProfile } from "../src/protocol";
import { createElement, createSpan } from "./page";

export function drawProfile(profile: ColumnProfile | undefined): HTMLElement[] {
  if (!profile) return [];
  const { histogram, nulls, distinct, min, max } = profile;
  const maxCount = Math.max(...histogram.map(({ count }) => count), 1);
  const binDescriptions = histogram.map(({ label, count }) => (count ? `${label}: ${formatNumber(count)}` : ""));
  const bars = histogram.map(({ count }, index) => {
    const bar = createElement("span", { title: binDescriptions[index] });
    bar.style.height = count ? `max(2px, ${(100 * count) / maxCount}%)` : "0";
    return bar;
  });
  const rangeText = min === max ? (min ?? "") : `${min} … ${max}`;
  return [
    createElement(
      "div",
      { className: "histogram", role: "img", ariaLabel: binDescriptions.filter(Boolean).join(", ") },
      ...bars,
    ),
    createSpan("statistic", `${formatNumber(distinct)} distinct, ${formatNumber(nulls)} null`),
    createElement("span", { className: "statistic", title: rangeText }, rangeText),
  ];
}

function formatNumber(value: number): string {
  return value.toLocaleString("en-US");
}
