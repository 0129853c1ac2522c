// The editor's page. It shows the views that controller.py makes, and sends back commands.
// widget.py joins this folder's scripts into one module, as anywidget loads only one.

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
