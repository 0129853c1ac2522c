// The editor's page. It shows the views that controller.py makes, and sends back commands.
// Users' names and levels are only ever set as text. The two SVGs were escaped as they were drawn.

const MOST_LINES = 200;
const SIDES = ["Training", "Held out"];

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

// Sends commands in order. Of those that only look, just the newest waits while Python is busy.
class Commands {
  constructor(model, root) {
    Object.assign(this, { model, root, waiting: [], isBusy: false });
  }

  send(name, options = {}) {
    const last = this.waiting.at(-1);
    if (last?.do === name && ["try", "select", "choose"].includes(name)) this.waiting.pop();
    this.waiting.push({ do: name, ...options });
    if (!this.isBusy) this.next();
  }

  next() {
    const command = this.waiting.shift();
    this.isBusy = Boolean(command);
    this.root.setAttribute("aria-busy", this.isBusy);
    if (command) this.model.send(command);
  }
}

class Toolbar {
  constructor(commands) {
    this.undo = button("Undo", () => commands.send("undo"), { title: "Ctrl+Z" });
    this.redo = button("Redo", () => commands.send("redo"), { title: "Ctrl+Shift+Z" });
    const round = button("Round thresholds", () => commands.send("round"), {
      title: "Each may lose 1% of its gain. Those set by hand stay.",
    });
    this.unfold = button("", () => commands.send("unfold_all", { is_unfolded: !this.isUnfolded }));
    const busy = make("span.busy", {}, "Waiting for the kernel…");
    const tools = [this.undo, this.redo, round, this.unfold, busy];
    this.element = make("div.toolbar", {}, tools);
    this.scores = make("div.scores");
  }

  show(status) {
    enable(this.undo, status.can_undo);
    enable(this.redo, status.can_redo);
    this.isUnfolded = status.is_unfolded;
    this.unfold.textContent = status.is_unfolded ? "Fold" : "Unfold all";
    this.unfold.hidden = !status.can_fold;
    const scores = status.scores.map(({ name, cells }) => {
      const side = (cell, i) =>
        make("span.score", {}, make("span.muted", {}, `${SIDES[i].toLowerCase()} `), scoreCell(cell));
      return make("span.measure", {}, make("span", {}, name), cells.map(side));
    });
    this.scores.replaceChildren(make("b", {}, status.size), ...scores);
  }
}

// The picture, with an item over each node. Its keys are those of a file browser's tree.
class TreePane {
  constructor(commands) {
    this.commands = commands;
    this.image = make("div", { "aria-hidden": true });
    const onkeydown = (event) => this.onKey(event);
    this.items = make("div", { role: "tree", "aria-label": "Nodes", onkeydown });
    this.element = make("div.tree", {}, make("div.sheet", {}, this.image, this.items));
    new ResizeObserver(() => this.mark(this.chosen)).observe(this.element);
  }

  show({ svg, nodes }) {
    const hadFocus = this.items.contains(this.items.getRootNode().activeElement);
    this.nodes = nodes;
    this.image.innerHTML = svg;
    const items = nodes.map(({ id, area, depth, label, is_open }) => {
      const [left, top, width, height] = area.map((x) => `${x}px`);
      return make("div.node", {
        role: "treeitem",
        title: label,
        "aria-label": label,
        "aria-level": depth + 1,
        "aria-expanded": is_open === null ? null : String(is_open),
        "data-node": id,
        style: { left, top, width, height },
        onclick: () => this.choose(id, true),
        ondblclick: () => is_open && this.commands.send("fold", { node: id, is_unfolded: false }),
      });
    });
    this.items.replaceChildren(...items);
    this.mark(this.chosen, hadFocus);
  }

  mark(node, takesFocus = false) {
    this.chosen = node;
    for (const item of this.items.children) {
      const isChosen = Number(item.dataset.node) === node;
      item.setAttribute("aria-selected", isChosen);
      item.tabIndex = isChosen ? 0 : -1;
      if (isChosen) this.reveal(item);
      if (isChosen && takesFocus) item.focus({ preventScroll: true });
    }
  }

  // scrollIntoView would move the whole notebook too.
  reveal({ offsetTop: top, offsetHeight: height, offsetLeft: left, offsetWidth: width }) {
    const pane = this.element;
    pane.scrollTop = Math.min(Math.max(pane.scrollTop, top + height + 24 - pane.clientHeight), top);
    pane.scrollLeft = Math.min(Math.max(pane.scrollLeft, left + width - pane.clientWidth), left);
  }

  choose(node, unfolds = false) {
    this.mark(node, true);
    this.commands.send("select", { node, unfolds });
  }

  onKey(event) {
    const place = this.nodes.findIndex(({ id }) => id === this.chosen);
    const { id, parent, is_open } = this.nodes[place];
    const goTo = (other) => other && this.choose(other.id);
    const fold = (is_unfolded) => this.commands.send("fold", { node: id, is_unfolded });
    const action = {
      ArrowDown: () => goTo(this.nodes[place + 1]),
      ArrowUp: () => goTo(this.nodes[place - 1]),
      Home: () => goTo(this.nodes[0]),
      End: () => goTo(this.nodes.at(-1)),
      ArrowRight: () => (is_open ? goTo(this.nodes[place + 1]) : is_open === false && fold(true)),
      ArrowLeft: () => (is_open ? fold(false) : parent >= 0 && this.choose(parent)),
    }[event.key];
    if (action) {
      event.preventDefault();
      action();
    }
  }
}

class NodePanel {
  constructor(commands) {
    this.facts = make("div.facts");
    const levels = make("input.levels", {
      type: "number",
      min: 1,
      value: 2,
      placeholder: "all",
      "aria-label": "Levels to grow",
      title: "Leave it empty to grow to the tree's own limits.",
    });
    const grow = () =>
      levels.reportValidity() &&
      commands.send("grow", { levels: levels.value ? Number(levels.value) : null });
    levels.addEventListener("keydown", ({ key }) => key === "Enter" && grow());
    this.prune = button("Prune here", () => commands.send("prune"));
    this.without = make("span.muted");
    const growth = make("span.group", {}, button("Grow from here", grow), levels, "levels");
    const actions = make("div.actions", {}, this.prune, growth, this.without);
    this.element = make("div.about", {}, this.facts, actions);
  }

  show({ node, is_leaf, rule, prediction, title, summaries }) {
    const name = make("b", {}, `${is_leaf ? "Leaf" : "Node"} ${node}`);
    const heading = make("div", {}, name, make("span.muted", {}, ` predicts ${prediction}`));
    const lines = summaries.map((summary, i) => [SIDES[i], summary.rows, amountCell(summary)]);
    const words = make("div.words", {}, heading, make("div.rule", {}, rule));
    this.facts.replaceChildren(words, table("summary", ["", "Rows", title], lines));
    enable(this.prune, !is_leaf);
  }

  showExcluded(names) {
    this.without.textContent = names.length ? `without ${names.join(", ")}` : "";
  }
}

// Each column's best split at the node. One line is a tab stop, and the arrows move among them.
class Ranking {
  constructor(commands) {
    Object.assign(this, { commands, columns: [], excluded: [], chosen: null });
    this.search = searchBox("Search columns", () => this.draw());
    this.list = make("div.list", { onkeydown: (event) => this.onKey(event) });
    const titles = ["Best split", "Gain", "Use"].map((title) => make("span", {}, title));
    titles[1].title = "How much of the node's impurity the split removes";
    titles[2].title = "Whether Grow from here may use the column";
    this.footnote = make("p.muted", {}, "* Ranked lower: a column of many levels gains by chance.");
    const parts = [this.search, make("div.titles", {}, titles), this.list, this.footnote];
    this.element = make("div.ranking", {}, parts);
  }

  show(columns) {
    this.columns = columns;
    this.draw();
    this.list.scrollTop = 0;
  }

  draw() {
    const found = this.columns.filter(({ name }) => matches(name, this.search));
    const lines = found.slice(0, MOST_LINES).map((column) => this.line(column));
    this.footnote.hidden = !found.some(({ note }) => note);
    this.list.replaceChildren(...lines, leftOut(found.length, "column"));
    this.mark();
  }

  line({ position, name, split, gain, gain_text, note }) {
    const words = [make("b", {}, name), make("span.muted", {}, ` ${split}`)];
    const contents = [
      make("span.clipped", { title: `${name} ${split}` }, words),
      gainGauge(gain, this.columns[0].gain),
      make("span.number", { title: note }, gain_text, note && "*"),
    ];
    const onchange = ({ target }) =>
      this.commands.send("exclude", { position, is_excluded: !target.checked });
    const box = make("input", { type: "checkbox", "aria-label": `Grow with ${name}`, onchange });
    const choose = button(contents, () => this.commands.send("choose", { position }));
    return make("div.line", { "data-position": position }, choose, box);
  }

  mark() {
    const lines = [...this.list.querySelectorAll(".tj-line")];
    const stop = lines.find((line) => Number(line.dataset.position) === this.chosen) ?? lines[0];
    for (const line of lines) {
      const position = Number(line.dataset.position);
      line.firstChild.setAttribute("aria-pressed", position === this.chosen);
      line.lastChild.checked = !this.excluded.includes(position);
      line.firstChild.tabIndex = line.lastChild.tabIndex = line === stop ? 0 : -1;
    }
  }

  onKey(event) {
    const line = event.target.closest(".tj-line");
    const other = { ArrowDown: line?.nextSibling, ArrowUp: line?.previousSibling }[event.key];
    if (other?.matches(".tj-line")) {
      event.preventDefault();
      other.firstChild.focus();
      other.firstChild.click();
    }
  }
}

function leftOut(n, noun) {
  if (!n) return make("p.muted", {}, `No ${noun} matches.`);
  const text = `${(n - MOST_LINES).toLocaleString("en")} more. Search for a ${noun} to see it.`;
  return make("p.muted", { hidden: n <= MOST_LINES }, text);
}

// A threshold that is dragged along the column's chart, or typed.
class Axis {
  constructor({ svg, thresholds = [], ends, inset = 0 }, change) {
    const onchange = () => change({ text: this.box.value });
    this.box = make("input.threshold", { type: "text", "aria-label": "Threshold", onchange });
    const oninput = () => {
      this.slider.value = Math.min(Math.max(this.slider.value, ends[0]), ends[1]);
      change({ text: (this.box.value = thresholds[this.slider.value]) });
    };
    const style = { left: percent(inset), width: percent(1 - 2 * inset) };
    const max = thresholds.length - 1;
    this.slider = make("input", { type: "range", max, "aria-label": "Cut", style, oninput });
    const chart = make("div.chart");
    if (svg) {
      chart.innerHTML = svg;
      chart.append(this.slider);
    }
    this.element = make("div.scroller", {}, chart);
    this.control = make("label", {}, "≤ ", this.box);
  }

  show({ text, place }) {
    this.box.value = text;
    this.slider.value = Math.floor(place + 1e-9);
    this.slider.setAttribute("aria-valuetext", text);
  }
}

// Levels that are ticked to go left. Of ordered ones, a tick takes all before it too.
class Levels {
  constructor({ kind, levels, title }, change) {
    Object.assign(this, { levels, change, isOrdered: kind === "ordered", left: new Set() });
    this.search = searchBox("Search levels", () => this.draw());
    this.search.hidden = levels.length <= 8;
    this.list = make("div.list");
    const titles = ["Goes left", "Rows", title, "Gain"].map((x) => make("span.clipped", {}, x));
    titles[3].title = "Of sending this level left, with all above it";
    this.element = make("div.ticks", {}, make("div.titles", {}, titles), this.list);
    this.control = this.search;
    this.draw();
  }

  draw() {
    const found = this.levels.filter(({ name }) => matches(name, this.search));
    const commonest = new Set(found.toSorted((a, b) => b.rows - a.rows).slice(0, MOST_LINES));
    const most = this.levels.reduce((gain, level) => Math.max(gain, level.gain), 0);
    const lines = found.filter((level) => commonest.has(level)).map((x) => this.line(x, most));
    this.list.replaceChildren(...lines, leftOut(found.length, "level"));
    this.mark();
  }

  line({ code, name, rows, amount, gauge: stretches, gain, gain_text }, mostGain) {
    const onchange = ({ target }) => this.tick(code, target.checked);
    const box = make("input", { type: "checkbox", "aria-label": name, value: code, onchange });
    const cells = [
      make("span.clipped", { title: name }, box, name),
      make("span.number", {}, rows.toLocaleString("en")),
      make("span.paired", {}, gauge(stretches), make("span.number", {}, amount)),
      make("span.paired", {}, gainGauge(gain, mostGain), make("span.number", {}, gain_text)),
    ];
    return make("label.level", {}, cells);
  }

  tick(code, isLeft) {
    const present = this.levels.map((level) => level.code);
    if (this.isOrdered) this.left = new Set(present.filter((other) => other < code + isLeft));
    else if (isLeft) this.left.add(code);
    else this.left.delete(code);
    this.mark();
    this.change({ codes: present.filter((other) => this.left.has(other)) });
  }

  mark() {
    for (const box of this.list.querySelectorAll("input")) {
      box.checked = this.left.has(Number(box.value));
    }
  }

  show({ codes }) {
    this.left = new Set(codes);
    this.mark();
  }
}

// The chosen column, the split of it that is being tried, and that split's children.
class SplitPanel {
  constructor(commands) {
    this.commands = commands;
    this.element = make("div.split");
  }

  show(column) {
    this.editor = null;
    if (!column) {
      const hint = "Choose a column to try a split of this node.";
      this.element.replaceChildren(make("p.hint", {}, hint));
      return;
    }
    const sides = ["", "left", "right"].map((value) => make("option", { value }, value || "auto"));
    const change = (at = this.at) => {
      this.at = at;
      this.commands.send("try", { ...at, missing: this.missing.value || null });
    };
    this.at = {};
    this.missing = make("select", { onchange: () => change() }, sides);
    this.editor = column.levels ? new Levels(column, change) : new Axis(column, change);
    this.preview = make("div.preview", { "aria-live": "polite" });
    this.apply = button("Split", () => this.commands.send("split"), { class: "tj-primary" });
    this.effect = make("span.effect");
    const gaps = column.missing ? `${column.missing.toLocaleString("en")} missing ` : "Missing ";
    const best = button("Best", () => change({}), { title: "Go back to the column's best split" });
    const name = make("b.clipped", { title: column.name }, column.name);
    const controls = [name, this.editor.control, best, make("label.gaps", {}, gaps, this.missing)];
    this.element.replaceChildren(
      make("div.controls", {}, controls),
      this.editor.element,
      this.preview,
      make("div.actions", {}, this.apply, this.effect),
    );
  }

  showPreview(preview, title, isLatest) {
    if (!preview || !this.editor) return;
    enable(this.apply, !preview.error);
    if (preview.error) {
      this.preview.replaceChildren(make("p.error", { role: "alert" }, preview.error));
      this.effect.replaceChildren();
      return;
    }
    if (isLatest) this.editor.show(preview); // or it would pull back a drag that has moved on
    const { children, scores, gain, replaces, missing } = preview;
    this.missing.firstChild.textContent = this.missing.value ? "auto" : `auto (${missing})`;
    const lines = children.map(({ condition, prediction, summaries }) => [
      make("span.child", {}, [
        make("span.clipped", { title: condition }, condition),
        prediction && make("b", {}, `→ ${prediction}`),
      ]),
      ...summaries.flatMap((summary) => [summary.rows, amountCell({ amount: summary.amount })]),
    ]);
    const titles = ["", "Rows", title, "Held out", title].slice(0, lines[0].length);
    this.preview.replaceChildren(table("children", titles, lines));
    const { name, cells } = scores.at(-1);
    const score = [`${name}${cells.length > 1 ? ", held out," : ""} `, scoreCell(cells.at(-1))];
    const lost = replaces > 0 && ` · replaces ${replaces} split${replaces > 1 ? "s" : ""}`;
    this.effect.replaceChildren(make("span", {}, "Gain ", make("b", {}, gain), " · ", score, lost));
  }
}

class CodePane {
  constructor() {
    this.text = make("pre", { tabindex: 0, "aria-label": "Code" });
    this.copy = button("Copy", () => this.onCopy());
    const summary = make("summary", {}, "Code that rebuilds this tree");
    this.element = make("details.code", {}, summary, make("div", {}, this.text, this.copy));
  }

  show(code) {
    this.text.textContent = code;
    this.copy.textContent = "Copy";
  }

  async onCopy() {
    try {
      await navigator.clipboard.writeText(this.text.textContent);
      this.copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(this.text); // a page without HTTPS has no clipboard
      this.copy.textContent = "Press Ctrl+C";
    }
  }
}

function render({ model, el }) {
  const root = make("div", { class: "treejit-editor" });
  const commands = new Commands(model, root);
  const [toolbar, tree, node, ranking, split, code] = [
    Toolbar, TreePane, NodePanel, Ranking, SplitPanel, CodePane,
  ].map((Part) => new Part(commands));
  const message = make("p.message", { role: "status" });
  const panel = make("div.panel", {}, node.element, message, ranking.element, split.element);
  const hidesCopy = make("style", {}, `.${model.get("_copy_class")}{display:none}`);
  const parts = [toolbar.element, tree.element, toolbar.scores, panel, code.element];
  root.append(hidesCopy, make("div.frame", {}, parts));
  el.append(root);

  root.addEventListener("keydown", (event) => {
    const hasControl = event.ctrlKey || event.metaKey;
    const isUndo = hasControl && event.key.toLowerCase() === "z";
    if (isUndo || !hasControl) event.stopPropagation(); // or the notebook takes it as a shortcut
    if (isUndo && !event.target.matches("[type=text], [type=search], [type=number]")) {
      event.preventDefault();
      commands.send(event.shiftKey ? "redo" : "undo");
    }
  });

  // Every command changes the status, and all its views arrive together.
  const shown = {};
  function update() {
    const [status, about, column] = ["_status", "_panel", "_column"].map((x) => model.get(x));
    const isNew = (name) => shown[name] !== (shown[name] = model.get(name));
    const hadFocus = root.contains(root.getRootNode().activeElement);
    commands.next();
    if (isNew("_picture")) tree.show(model.get("_picture"));
    if (isNew("_panel")) {
      node.show(about);
      ranking.show(about.columns);
    }
    if (!commands.isBusy && tree.chosen !== about.node) tree.mark(about.node);
    if (isNew("_column")) split.show(column);
    if (isNew("_code")) code.show(model.get("_code"));
    split.showPreview(model.get("_preview"), about.title, !commands.isBusy);
    Object.assign(ranking, { excluded: status.excluded, chosen: column?.position });
    ranking.mark();
    const excluded = about.columns.filter(({ position }) => status.excluded.includes(position));
    node.showExcluded(excluded.map(({ name }) => name));
    toolbar.show(status);
    message.textContent = status.message.text;
    message.dataset.kind = status.message.kind;
    if (hadFocus && !root.contains(root.getRootNode().activeElement)) tree.mark(about.node, true);
  }
  model.on("change:_status", update);
  update();
  return () => model.off("change:_status", update);
}

export default { render };
