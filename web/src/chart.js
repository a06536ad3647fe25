// Two lines over the last minute.

import { fill, h } from "./dom.js";

const POINTS = 60;
const WIDTH = 300;
const HEIGHT = 100;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * @param {string} title
 * @param {string[]} names
 * @param {string} unit
 */
export function chart(title, names, unit) {
  /** @type {number[][]} */
  const samples = [];
  const lines = names.map((_, index) => svg("path", { class: `series-${index}` }));
  const legend = h("div", { className: "legend" }, "Waiting for figures…");
  const scale = h("div", { className: "scale" });
  const plot = svg("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  /** @param {number} value */
  const shown = (value) =>
    isNaN(value) ? "–" : value.toLocaleString(undefined, { maximumSignificantDigits: 3 }) + unit;

  /** @param {number[]} values NaN leaves a gap. */
  function add(values) {
    samples.push(values);
    if (samples.length > POINTS) samples.shift();
    const most = Math.max(...samples.flat().filter((value) => value > 0), 0) || 1;
    const power = 10 ** Math.floor(Math.log10(most));
    const top = Math.ceil((most * 1.05) / power) * power;
    lines.forEach((line, index) => {
      const steps = samples.map((sample, at) => {
        const [value = NaN, before = NaN] = [sample[index], samples[at - 1]?.[index]];
        const x = ((POINTS - samples.length + at) * WIDTH) / (POINTS - 1);
        return isNaN(value) ? "" : `${isNaN(before) ? "M" : "L"}${x},${HEIGHT * (1 - value / top)}h0`;
      });
      line.setAttribute("d", steps.join(""));
    });
    fill(scale, shown(top));
    const entries = names.map((name, index) =>
      h("span", { className: `series-${index}` }, `${name} `, h("b", {}, shown(values[index] ?? NaN))),
    );
    fill(legend, ...entries);
  }

  const axis = h("div", { className: "scale" }, h("span", {}, "a minute ago"), h("span", {}, "now"));
  return {
    add,
    element: h(
      "section",
      { className: "chart card" },
      h("h2", {}, title),
      legend,
      scale,
      fill(plot, ...lines),
      axis,
    ),
  };
}
