// What the parts of the page are made of. Users' names and levels are only ever set as text.

const MOST_LINES = 200;

// An element. The tag may end in ".class"; options that start with "on" are listeners.
function make(selector, options = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.map((name) => `tj-${name}`));
  for (const [name, value] of Object.entries(options)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

const button = (text, onclick, options = {}) =>
  make("button", { type: "button", onclick, ...options }, text);
const percent = (share) => `${100 * share}%`;
const matches = (name, box) => name.toLowerCase().includes(box.value.trim().toLowerCase());
const searchBox = (label, oninput) =>
  make("input.search", { type: "search", placeholder: label, "aria-label": label, oninput });

// Unlike `disabled`, this leaves the keyboard's focus where it is.
const enable = (element, isEnabled) => element.setAttribute("aria-disabled", !isEnabled);

function gauge(stretches) {
  const bars = stretches.map(([background, a, b]) => {
    const style = { background, left: percent(Math.min(a, b)), width: percent(Math.abs(b - a)) };
    return make("span", { style });
  });
  return make("span.gauge", {}, bars);
}

const gainGauge = (gain, most) => gauge([["var(--tj-mark)", 0, gain / (most || 1)]]);

function table(name, titles, lines) {
  const head = make("tr", {}, titles.map((title) => make("th", { scope: "col" }, title)));
  const body = lines.map(([first, ...cells]) =>
    make("tr", {}, make("th", { scope: "row" }, first), cells.map((x) => make("td", {}, x))),
  );
  return make(`table.${name}`, {}, make("thead", {}, head), make("tbody", {}, body));
}

const scoreCell = ({ text, change, is_worse }) => [
  make("b", {}, text),
  change && make(is_worse ? "span.worse" : "span.better", {}, ` ${change}`),
];

const amountCell = ({ amount, interval }) => [
  make("b", {}, amount),
  interval && make("span.muted", { title: "95% interval" }, ` (${interval})`),
];

function leftOut(n, noun) {
  if (!n) return make("p.muted", {}, `No ${noun} matches.`);
  const text = `${(n - MOST_LINES).toLocaleString("en")} more. Search for a ${noun} to see it.`;
  return make("p.muted", { hidden: n <= MOST_LINES }, text);
}
