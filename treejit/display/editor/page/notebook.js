// What the page needs from the notebook around it: its keys, its kernel and its saved outputs.
// Only JupyterLab and Notebook 7 give access to the last two. Elsewhere those parts do nothing.

// Gives the editor every key but the notebook's own, such as Ctrl+S and Shift+Enter.
function claimKeys(root, onUndo) {
  const hasControl = (event) => event.ctrlKey || event.metaKey;
  const isUndo = (event) => hasControl(event) && event.key.toLowerCase() === "z";
  const runsCell = (event) => event.key === "Enter" && (event.shiftKey || event.altKey);
  const isOurs = (event) => isUndo(event) || !(hasControl(event) || runsCell(event));

  // Notebook 7 looks for its shortcuts before the event gets here, but heeds this attribute.
  // It must be on the focused element itself, since that is what the shortcuts' selectors match.
  const beforeNotebook = (event) =>
    root.contains(event.target) &&
    event.target.toggleAttribute("data-lm-suppress-shortcuts", isOurs(event));
  window.addEventListener("keydown", beforeNotebook, { capture: true });

  root.addEventListener("keydown", (event) => {
    if (isOurs(event)) event.stopPropagation();
    if (isUndo(event) && !event.target.matches("[type=text], [type=search], [type=number]")) {
      event.preventDefault();
      onUndo(event.shiftKey);
    }
  });
  return () => window.removeEventListener("keydown", beforeNotebook, { capture: true });
}

// Calls back once the kernel that holds the editor is gone. A lost connection may yet come back.
function watchKernel(model, onLost) {
  const kernel = model.widget_manager?.kernel;
  const endings = ["restarting", "autorestarting", "terminating", "dead"];
  const onStatus = (_, status) => endings.includes(status) && onLost();
  kernel?.statusChanged?.connect(onStatus);
  kernel?.disposed?.connect(onLost);
  model.on("comm:close", onLost);
  if (kernel === null) onLost(); // the page was restored from a saved notebook
  return () => {
    kernel?.statusChanged?.disconnect(onStatus);
    kernel?.disposed?.disconnect(onLost);
    model.off("comm:close", onLost);
  };
}

// Writes the last tree into the output that the notebook saves. The kernel asks for the same, but
// a page that has been reloaded no longer knows which output the kernel means.
function updateSavedCopy(model, { serial, ...data }) {
  const name = `treejit-copy-${model.get("_id")}`;
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let i = 0; i < (outputs?.length ?? 0); i++) {
      const html = [outputs.get(i).data["text/html"] ?? ""].flat().join("");
      if (html.includes(name) && html !== data["text/html"]) {
        outputs.set(i, { output_type: "display_data", data, metadata: {} });
      }
    }
  }
}
