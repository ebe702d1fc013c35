// The review page: it shows one field as the server holds it, and joins the parts together.

import {hasTyped, markTyped, showForms, typedChanges} from "./forms.js";
import {Histogram} from "./histogram.js";
import {KEPT, classed, layer, layersOf, number, pixelInWords, recordInWords} from "./layers.js";
import {$, say, showFields, showLegend, showOutcome, showReading, showScaleBar} from "./panels.js";
import {Panes} from "./panes.js";
import {inside, pixelOf} from "./raster.js";
import {ask} from "./server.js";

// `field` is a new object whenever its rows are other records. `outlined` is the selection with
// the hidden records too.
let field, shownMap, selected, outlined, passes, tool = "move", shiftDown = false;
let queue = Promise.resolve(), waiting = 0, opening = 0, notes = [];
let surprises = 0;  // Counts the failures and the answers that showed this tab to be out of date.

Bokeh.set_log_level("warn");
const panes = new Panes($("records"), $("map"), {
  point: read,
  leave: () => showReading(""),
  tap: (pane, at) => tool === "pass" ? selectPass(at) : read(pane, at),
  lasso: (xs, ys) => select(inside(field, xs, ys)),
  zoom: (metresPerPx) => showScaleBar(metresPerPx, field.length_unit),
});
const histogram = new Histogram($("histogram"), dragRange);
const on = {open, reason: (reason) => select((row) => field.reason[row] === reason, true), remedy};

/** Requests run one after another, in the order that they were made. */
function inTurn(action) {
  if (!waiting++) { notes = []; say(""); }
  document.body.ariaBusy = "true";
  queue = queue.then(action)
    .catch((error) => { surprises++; tell([error.message[0].toUpperCase() + error.message.slice(1)], "error"); })
    .finally(() => { document.body.ariaBusy = String(--waiting > 0); showButtons(); });
}

/** The notes of actions that follow closely on each other are shown together. */
function tell(more, kind = "") {
  const lasting = kind || (notes.length ? $("message").className : "");
  // "Saved" is no longer true once anything else has happened.
  notes = [...new Set([...notes.filter((note) => !note.startsWith("Saved")), ...more])];
  say(notes.join("\n"), lasting);
}

/** Queues an action on the field as it is shown now. It is dropped if other rows are shown by its turn. */
function onField(action) {
  if (opening || !field) return tell(["Nothing was done: the field is still loading."]);
  const meant = field, known = surprises;
  inTurn(() => field === meant ? action(() => surprises === known) : tell(["An action was dropped, as the field had changed."], "notice"));
}

const request = (name, body, query) => ask(name, {folder: field.folder, ...field.revision, ...query}, body);

/** Sends a request and shows its answer. Returns whether it was carried out. */
async function change(name, body, query, sent) {
  const answer = await request(name, body, query);
  show(answer, answer.refused ? undefined : sent);
  return !answer.refused;
}

function open(folder) {
  opening++;
  if (field) deselect();
  document.querySelector("main").inert = true;
  inTurn(async () => {
    try {
      if (!field) await panes.shown;
      if (!hasTyped() || await applyTyped()) show(await ask("open", {folder}));
    } finally {
      document.querySelector("main").inert = --opening > 0;
      if (field && !opening) $("field").value = field.folder;
    }
  });
}

function show(answer, sent) {
  const isNew = Boolean(answer.x), keepTyped = answer.folder === field?.folder;
  const newPasses = isNew || JSON.stringify(answer.settings) !== JSON.stringify(field.settings);
  const lost = !keepTyped && hasTyped() ? ["The values that you had typed were not applied."] : [];
  const wanted = $("field").value;
  field = isNew ? answer : Object.assign(field, answer);
  surprises += answer.refused || answer.unseen;
  showFields(field, on);
  $("field").value = opening ? wanted : field.folder;
  showOutcome(field, on);
  showForms(field, keepTyped, sent);
  if (isNew) showNewRecords();
  $("as-saved").checked = false;
  showMap(field);
  showRecords();
  if (newPasses) askForPasses();
  const said = [...answer.notes, ...lost, ...(hasTyped() && answer.notes.some((note) => note.startsWith("Saved")) ? ["The marked values were typed since, and are not saved."] : [])];
  tell(said, answer.refused || answer.unseen || said.length > 2 ? "notice" : "");
}

function showNewRecords() {
  sessionStorage.setItem("folder", field.folder);
  document.title = `Review ${field.fields.find(({folder}) => folder === field.folder)?.name ?? ""}`;
  const chosen = $("layer").value;
  $("layer").replaceChildren(...layersOf(field).map(([name, title]) => new Option(title, name, false, name === chosen)));
  [selected, outlined] = [0, 0].map(() => new Uint8Array(field.x.length));
  for (const form of ["range", "split", "join"]) $(form).reset();
  panes.fit(field);
}

function showButtons() {
  const hasDrafts = Boolean(field?.drafts.length);
  $("undo").disabled = $("discard").disabled = $("as-saved").disabled = !hasDrafts;
  $("redo").disabled = !field?.revision.redo;
  $("save").disabled = !hasDrafts && !hasTyped();
}

/** This also has the server clean the field now, so that the first edit is as quick as the next. */
function askForPasses() {
  passes = request("passes").then((answer) => answer.passes);
  passes.catch(() => {});  // Reported if a pass is picked.
}

function applyTyped() {
  const {body, sent} = typedChanges();
  return change("apply", JSON.stringify(body), {}, sent);
}

/** Undo, Redo, Discard and Save act only on edits that the user had seen when they asked. */
function onDrafts(name) {
  onField(async (isAsSeen) => {
    if (name === "save" && hasTyped()) await applyTyped();
    if (!isAsSeen()) return tell([`The ${name} was not done: look at the field first.`], "notice");
    if (name === "discard" && hasTyped()) showForms(field, false);
    await change(name);
  });
}

function remedy({changes, control}) {
  if (changes) onField(() => change("apply", JSON.stringify({settings: changes})));
  else document.querySelector(`aside input[name=${control}]`).focus();
}

/** `made` is the field's present map, or the one that was last saved. */
function showMap(made) {
  shownMap = made;
  panes.showMap(made.grid, classed(field, made.map, field.scales.corrected));
  showLegend("map-legend", classed(field, made.map.filter(Number.isFinite), field.scales.corrected));
}

const quantity = () => field.scales[$("layer").value] ? $("layer").value : "corrected";

function showRecords() {
  const shown = layer(field, $("layer").value), {classes, key} = shown;
  const palette = key.map(({colour}) => pixelOf(colour)), mark = pixelOf(field.colours.selected);
  const colours = new Uint32Array(classes.length), rank = new Uint8Array(classes.length);
  // Where records lie on each other, the selected ones show, and under "reason" the removed ones.
  const removedRank = !$("show-removed").checked ? 0 : $("layer").value === "reason" ? 2 : 1;
  let count = 0;
  for (let row = 0; row < classes.length; row++) {
    colours[row] = selected[row] ? mark : palette[classes[row]];
    rank[row] = selected[row] ? 3 : field.reason[row] === KEPT ? 1 : removedRank;
    count += selected[row];
  }
  panes.showRecords(colours, rank);
  showLegend("records-legend", shown, (n) => select((row) => classes[row] === n, true));
  const title = Object.fromEntries(layersOf(field))[quantity()];
  $("histogram-title").textContent = `${title[0].toUpperCase()}${title.slice(1)}, ${field.scales[quantity()].unit}`;
  histogram.show(field, quantity(), selected);
  $("selected").textContent = `${number(count)} selected`;
  for (const button of $("actions").querySelectorAll("button")) button.disabled = !count;
}

/** Hidden records are left out, unless they were asked for by name. */
function select(isChosen, evenHidden = false, mode = shiftDown ? "add" : $("mode").value) {
  if (opening) return;
  const removedToo = evenHidden || $("show-removed").checked;
  const combined = (was, is) => mode === "add" ? was || is : mode === "within" ? was && is : is;
  let setAside = 0;
  // New arrays, so that an edit under way can tell whether the selection is still its own.
  [selected, outlined] = [selected.slice(), outlined.slice()];
  for (let row = 0; row < selected.length; row++) {
    const chosen = isChosen(row), shown = removedToo || field.reason[row] === KEPT;
    selected[row] = combined(selected[row], chosen && shown && field.on_field[row]);
    outlined[row] = combined(outlined[row], chosen && field.on_field[row]);
    setAside += chosen && shown && !field.on_field[row];
  }
  if (!selected.includes(1)) {
    say(setAside ? "These records are no part of the field, so they cannot be edited."
      : mode === "within" ? "Nothing is left: Narrow keeps only records that were selected before." : "No record is shown there.");
  }
  showRecords();
}

function deselect() {
  [selected, outlined] = [0, 0].map(() => new Uint8Array(field.x.length));
  $("range").reset();
  showRecords();
}

/** The limits are rounded first, so that the boxes show just what is selected. */
function dragRange(low, high, final) {
  if (!field) return;
  const {digits} = field.scales[quantity()], boxes = $("range").elements;
  [boxes.low.value, boxes.high.value] = [low, high].map((end) => Number.isFinite(end) ? end.toFixed(digits) : "");
  if (final) selectRange();
}

function selectRange() {
  const values = field[quantity()], {low, high} = $("range").elements;
  const [from, to] = [low.value === "" ? -Infinity : low.valueAsNumber, high.value === "" ? Infinity : high.valueAsNumber];
  select((row) => values[row] >= from && values[row] <= to);
}

function selectPass({x, y}) {
  const row = panes.recordAt(x, y), mode = shiftDown ? "add" : $("mode").value;
  if (row < 0) return say("No record is shown there.");
  onField(async () => {
    const numbers = await passes;
    if (!numbers) await change("refresh");
    else if (numbers[row] === 0) say("This record belongs to no pass: use the lasso.");
    else select((other) => numbers[other] === numbers[row], false, mode);
  });
}

function read(pane, at) {
  if (!field) return;
  const row = pane === "records" ? panes.recordAt(at.x, at.y) : -1;
  showReading(pane === "map" ? pixelInWords(field, shownMap, at.x, at.y) : row < 0 ? "" : recordInWords(field, row), at);
}

/** Sends the rows that are selected now. If the edit fails, they stay selected. */
function onSelection(name, chosen = selected, query = {}) {
  const rows = [], mine = selected;
  chosen?.forEach((isChosen, row) => isChosen && rows.push(row));
  if (!rows.length && !opening) return say("Nothing is selected: use Lasso, Pass, a verdict or the histogram first.");
  onField(async () => {
    if (await change(name, Uint32Array.from(rows), query) && selected === mine) deselect();
  });
}

function onSubmit(form, action) {
  $(form).onsubmit = (event) => { event.preventDefault(); action(event.target.elements); };
}

$("field").onchange = ({target: {value}}) => open(value);
$("layer").onchange = () => { $("range").reset(); showRecords(); };
$("show-removed").onchange = showRecords;
$("as-saved").onchange = ({target: {checked}}) => onField(async () => {
  const made = checked ? await request("saved-map") : field;
  if (made !== field && made.refused) show(made);
  else showMap(made);
});
$("zoom-in").onclick = () => panes.zoom(2);
$("zoom-out").onclick = () => panes.zoom(0.5);
$("fit").onclick = () => panes.fit(field);
$("clear").onclick = deselect;
for (const pane of ["records", "map"]) $(pane).addEventListener("pointerdown", () => say(""), true);
for (const name of ["undo", "redo", "discard", "save"]) $(name).onclick = () => onDrafts(name);
for (const button of $("actions").querySelectorAll("[value]")) button.onclick = () => onSelection(button.value);
$("homeless").querySelector("button").onclick = () => {
  const ids = field.homeless.map(({id}) => id).join(" ");
  if (confirm("Discard these edits for good?")) onField(() => change("discard-homeless", ids));
};
for (const button of $("tools").children) {
  button.onclick = () => {
    panes.useTool(tool = button.value);
    for (const other of $("tools").children) other.ariaPressed = String(other === button);
  };
}
onSubmit("range", selectRange);
onSubmit("split", ({part}) => onSelection("split", outlined, {name: part.value}));
onSubmit("join", ({other: {value}}) => onField(async () => {
  if (!hasTyped() || await applyTyped()) await change("apply", JSON.stringify({join: value}));
}));
for (const form of ["settings", "stated"]) {
  onSubmit(form, () => onField(() => hasTyped() ? applyTyped() : say("Nothing changed: type a new value first.")));
  $(form).oninput = () => { say(""); markTyped(); showButtons(); };
}
addEventListener("pointerdown", (event) => { shiftDown = event.shiftKey; }, true);
addEventListener("beforeprint", () => {
  const {clientWidth, clientHeight} = $("records"), zoom = Math.min(330 / clientWidth, 420 / clientHeight);
  document.body.style.cssText = `--pane-width: ${clientWidth}px; --pane-height: ${clientHeight}px; --print-zoom: ${zoom}`;
});
addEventListener("scroll", () => showReading(""));
addEventListener("beforeunload", (event) => {
  if (field && (waiting > opening || hasTyped() || field.fields.some(({unsaved}) => unsaved))) event.preventDefault();
});
document.addEventListener("visibilitychange", () => {
  if (field && !document.hidden && !waiting) onField(() => change("refresh"));
});
addEventListener("keydown", (event) => {
  const key = (event.ctrlKey || event.metaKey ? "Ctrl+" : "") + event.key?.toLowerCase();
  const action = {
    "Ctrl+z": () => onDrafts(event.shiftKey ? "redo" : "undo"), "Ctrl+y": () => onDrafts("redo"),
    "Ctrl+s": () => onDrafts("save"), delete: () => onSelection("remove"), escape: deselect,
  }[key];
  if (field && action && (key === "Ctrl+s" || !["number", "text"].includes(event.target.type))) {
    event.preventDefault();
    action();
  }
});

open(sessionStorage.getItem("folder") ?? "");
