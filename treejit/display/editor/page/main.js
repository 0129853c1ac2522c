// The editor's page. It shows the views that controller.py makes, and sends back commands.
// widget.py joins this folder's scripts into one module, as anywidget loads only one.

const VIEWS = ["picture", "panel", "column", "preview", "saved"];
const LOST =
  "The kernel has stopped, so this editor no longer works. " +
  "Run its cell again, and press Take it up to go on from this tree.";

// Sends commands in order. Of those that only look, just the newest waits while Python is busy.
class Commands {
  constructor(model, root) {
    Object.assign(this, { model, root, waiting: [], isBusy: false, isStopped: false });
  }

  send(name, options = {}) {
    if (this.isStopped) return;
    const command = { do: name, ...options };
    if (this.waiting.at(-1)?.do === name && ["try", "select", "choose", "resize"].includes(name)) {
      const replaced = this.waiting.pop();
      if (name === "try") Object.assign(command, replaced, options); // a side alone keeps the cut
    }
    this.waiting.push(command);
    if (!this.isBusy) this.next();
  }

  next() {
    const command = this.waiting.shift();
    this.isBusy = Boolean(command);
    this.root.setAttribute("aria-busy", this.isBusy);
    if (command) this.model.send(command);
  }

  stop() {
    Object.assign(this, { waiting: [], isStopped: true });
    this.next();
  }
}

// The trees of earlier editors, one of which can be taken up again.
class Offer {
  constructor(commands) {
    this.choice = make("select", { "aria-label": "Earlier tree" });
    this.only = make("b");
    const takeUp = () => commands.send("take_up", { place: this.choice.selectedIndex });
    this.element = make("div.offer", {}, [
      make("span", {}, "You edited a tree on these columns before:"),
      this.only,
      this.choice,
      button("Take it up", takeUp, { class: "tj-primary" }),
      button("Not now", () => commands.send("decline")),
    ]);
  }

  show(offers) {
    this.element.hidden = !offers.length;
    if (this.choice.length === offers.length) return;
    this.choice.replaceChildren(...offers.map((text) => make("option", {}, text)));
    this.choice.hidden = offers.length < 2;
    this.only.textContent = offers.length === 1 ? offers[0] : "";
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
  const [offer, toolbar, tree, node, ranking, split, code] = [
    Offer, Toolbar, TreePane, NodePanel, Ranking, SplitPanel, CodePane,
  ].map((Part) => new Part(commands));
  const lost = make("p.notice", { role: "alert" });
  const caveat = make("p.notice");
  const message = make("p.message", { role: "status" });
  const busy = make("p.busy", {}, "Waiting for the kernel. If it was restarted, run this cell again.");
  const left = make("div.left", {}, tree.element, message, node.element);
  const right = make("div.right", {}, ranking.element, split.element);
  const controls = make("fieldset", {}, [
    make("div.workspace", {}, [
      lost,
      caveat,
      offer.element,
      toolbar.element,
      make("div.panes", {}, left, right, busy),
    ]),
  ]);
  const hidesCopy = make("style", {}, `.treejit-copy-${model.get("_id")}{display:none}`);
  root.append(hidesCopy, make("div.frame", {}, controls, code.element));
  el.append(root);

  // Every command changes the status, which names the views that belong with it.
  const shown = {};
  function update() {
    const status = model.get("_status");
    const views = Object.fromEntries(VIEWS.map((name) => [name, model.get(`_${name}`)]));
    const hasArrived = (name) => (views[name]?.serial ?? null) === status.serials[name];
    if (shown.n_commands === status.n_commands || !VIEWS.every(hasArrived)) return;
    const isNew = (name) => shown[name] !== status.serials[name];
    const hadFocus = root.contains(root.getRootNode().activeElement);
    const about = views.panel;
    commands.next();
    if (isNew("picture")) {
      tree.show(views.picture);
      code.show(views.picture.code);
    }
    if (isNew("panel")) {
      node.show(about, status.sides);
      ranking.show(about.columns);
    }
    if (!commands.isBusy && tree.chosen !== about.node) tree.mark(about.node);
    if (isNew("column")) split.show(views.column);
    if (isNew("saved")) updateSavedCopy(model, views.saved);
    split.showPreview(views.preview, status.sides, isNew("preview"));
    Object.assign(ranking, { excluded: status.excluded, chosen: views.column?.position });
    ranking.mark();
    const excluded = about.columns.filter(({ position }) => status.excluded.includes(position));
    node.showExcluded(excluded.map(({ name }) => name));
    toolbar.show(status);
    offer.show(status.offers);
    caveat.textContent = status.caveat;
    message.textContent = status.message.text;
    message.dataset.kind = status.message.kind;
    Object.assign(shown, status.serials, { n_commands: status.n_commands });
    const focused = root.getRootNode().activeElement;
    if (hadFocus && !(root.contains(focused) && focused.checkVisibility())) tree.mark(about.node, true);
  }

  function onLost() {
    commands.stop();
    controls.disabled = true;
    lost.textContent = LOST;
  }

  const events = ["status", ...VIEWS].map((name) => `change:_${name}`);
  for (const event of events) model.on(event, update);
  update();
  const releaseKeys = claimKeys(root, (isRedo) => commands.send(isRedo ? "redo" : "undo"));
  const stopWatching = watchKernel(model, onLost);
  return () => {
    for (const event of events) model.off(event, update);
    releaseKeys();
    stopWatching();
  };
}

export default { render };
