// Trying a split. The chart's SVG was escaped as it was drawn.

// A threshold that is dragged along the column's chart, or typed.
class Axis {
  constructor({ svg, thresholds = [], ends, inset = 0 }, change) {
    const onchange = () => change({ text: this.box.value });
    this.box = make("input.threshold", { type: "text", "aria-label": "Threshold", onchange });
    // Enter makes the threshold a typed one, even if it is the one that was shown.
    this.box.addEventListener("keydown", ({ key }) => key === "Enter" && onchange());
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
    const titles = ["Goes left", "Rows", title, "Gain"].map((x) => make("span.wrapped", {}, x));
    if (!levels.some(({ gain }) => gain)) titles[3].textContent = "";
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
      make("span.ticked", {}, box, make("span.wrapped", {}, name)),
      make("span.number", {}, rows.toLocaleString("en")),
      make("span.paired", {}, gauge(stretches), make("span.number", {}, amount)),
      make("span.paired", {}, mostGain && gainGauge(gain, mostGain), make("span.number", {}, gain_text)),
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
    const send = (name, at) => this.commands.send(name, { ...at, missing: this.missing.value || null });
    const change = (at) => send("try", at);
    this.missing = make("select", { onchange: () => change({}) }, sides);
    this.editor = column.levels ? new Levels(column, change) : new Axis(column, change);
    this.preview = make("div.preview", { "aria-live": "polite" });
    this.apply = button("Split", () => this.commands.send("split"), { class: "tj-primary" });
    this.effect = make("span.effect");
    const gaps = column.missing ? `${column.missing.toLocaleString("en")} missing ` : "Missing ";
    const best = button("Best", () => send("best"), { title: "Go back to the column's best split" });
    const name = make("b.wrapped", {}, column.name);
    const hadFocus = this.part?.matches(":focus");
    this.part = column.parts.length > 1 ? this.partChooser(column) : null;
    const side = make("label.gaps", {}, gaps, this.missing);
    this.element.replaceChildren(
      make("div.controls", {}, name, this.part, this.editor.control, best, side),
      make("p.muted", { hidden: !column.note }, column.note),
      make("div.trial", {}, this.editor.element, this.preview),
      make("div.actions", {}, this.apply, this.effect),
    );
    if (hadFocus) this.part?.focus();
  }

  // The choice among a column of times and its calendar parts.
  partChooser({ position, feature, parts }) {
    const options = parts.map((part) =>
      make("option", { value: part.feature, selected: part.feature === feature }, part.title),
    );
    const onchange = ({ target }) =>
      this.commands.send("choose", { position, feature: Number(target.value) });
    return make("select", { "aria-label": "Calendar part", onchange }, options);
  }

  showPreview(preview, sides, isNew) {
    if (!preview || !this.editor) return;
    enable(this.apply, !preview.error);
    if (preview.error) {
      this.preview.replaceChildren(make("p.error", { role: "alert" }, preview.error));
      this.effect.replaceChildren();
      return;
    }
    // The controls wait for the last answer, or it would pull back a drag that has moved on.
    this.areControlsBehind ||= isNew;
    if (this.areControlsBehind && !this.commands.isBusy) {
      this.areControlsBehind = false;
      this.editor.show(preview);
      this.missing.value = preview.given_missing;
    }
    const { children, title, scores, gain, effect, missing } = preview;
    this.missing.firstChild.textContent = this.missing.value ? "auto" : `auto (${missing})`;
    const lines = children.map(({ condition, prediction, summaries }) => [
      [condition, prediction && make("b", {}, ` → ${prediction}`)],
      ...summaries.map(({ rows, amount }) => [make("b", {}, amount), make("span.muted", {}, ` in ${rows} rows`)]),
    ]);
    const titles = [title, ...sides].slice(0, lines[0].length);
    this.preview.replaceChildren(table("children", titles, lines));
    this.preview.querySelectorAll("tbody tr").forEach((row, i) => {
      const cell = make("td.classes.muted", { colspan: titles.length }, children[i].classes);
      if (children[i].classes) row.after(make("tr", {}, cell));
    });
    const { name, cells } = scores.at(-1);
    const side = cells.length > 1 ? `, ${sides[1].toLowerCase()},` : "";
    const parts = ["Gain ", make("b", {}, gain), ` · ${name}${side} `, scoreCell(cells.at(-1))];
    this.effect.replaceChildren(make("span", {}, parts, effect && ` · ${effect}`));
  }
}
