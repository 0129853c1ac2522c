// The tree's side of the page. Its SVG was escaped as it was drawn.

const UNDER_TREE = 100; // about the height of the chosen node's facts

class Toolbar {
  constructor(commands) {
    this.undo = button("Undo", () => commands.send("undo"), { title: "Ctrl+Z" });
    this.redo = button("Redo", () => commands.send("redo"), { title: "Ctrl+Shift+Z" });
    const round = button("Round thresholds", () => commands.send("round"), {
      title: "Each may lose 1% of its gain. Those set by hand stay.",
    });
    this.unfold = button("", () => commands.send("unfold_all", { is_unfolded: !this.isUnfolded }));
    this.scores = make("div.scores");
    const tools = make("div.group", {}, this.undo, this.redo, round, this.unfold);
    this.element = make("div.toolbar", {}, tools, this.scores);
  }

  show(status) {
    enable(this.undo, status.can_undo);
    enable(this.redo, status.can_redo);
    this.isUnfolded = status.is_unfolded;
    this.unfold.textContent = status.is_unfolded ? "Fold" : "Unfold all";
    this.unfold.hidden = !status.can_fold;
    const scores = status.scores.map(({ name, cells }) => {
      const side = (cell, i) =>
        make("span.score", {}, [
          make("span.muted", {}, `${status.sides[i].toLowerCase()} `),
          scoreCell(cell),
        ]);
      return make("span.measure", {}, make("span", {}, name), cells.map(side));
    });
    this.scores.replaceChildren(make("b", {}, status.size), make("div", {}, scores));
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
    new ResizeObserver(() => this.onResize()).observe(this.element);
  }

  onResize() {
    const width = Math.floor(this.element.clientWidth / 10) * 10;
    // The pane's own height would follow the picture, and the text under it.
    const panes = this.element.closest(".tj-panes");
    const isBeside = getComputedStyle(panes).display === "grid";
    const height = isBeside ? panes.clientHeight - UNDER_TREE : 0.45 * innerHeight;
    if (width && `${width} ${height}` !== this.room) this.commands.send("resize", { width, height });
    this.room = `${width} ${height}`;
    this.mark(this.chosen);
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
    if (this.commands.isStopped) return;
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
