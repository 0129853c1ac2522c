// The chosen node, and its columns.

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

  show({ node, is_leaf, rule, prediction, title, summaries }, sides) {
    const name = make("b", {}, `${is_leaf ? "Leaf" : "Node"} ${node}`);
    const heading = make("div", {}, name, make("span.muted", {}, ` predicts ${prediction}`));
    const lines = summaries.map((summary, i) => [sides[i], summary.rows, amountCell(summary)]);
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
    titles.splice(1, 0, this.search);
    this.footnote = make("p.muted", {}, "* Ranked after a penalty, since many levels gain by chance.");
    const parts = [make("div.titles", {}, titles), this.list, this.footnote];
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
      make("span.wrapped", {}, words),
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
