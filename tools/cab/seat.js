// What the driver sets: the field, the crop and the header, and loads with their weights.

import { POUND_KG, element, fill, make, number, row, setText, units, usesUsUnits, widthText } from "./shared.js";

const FIRST_DATED_S = 631152000; // 1990. A smaller time is the monitor's own count of seconds.
const MASS_UNITS = { mass_kg: [1, "kg"], mass_t: [1000, "t"], mass_lb: [POUND_KG, "lb"] };

let latest = null;
let shownField = null;
let afterChange = () => {};

class WrongPin extends Error {}

async function post(path, values, pin) {
  let response;
  try {
    response = await fetch(path, {
      method: "POST",
      headers: { Authorization: `Bearer ${pin}` },
      body: JSON.stringify(values),
      signal: AbortSignal.timeout(15000),
    });
  } catch {
    throw new Error("No answer from the box. When it is back, check whether this was saved.");
  }
  const answer = await response.json();
  if (response.ok) return answer;
  const sentence = `${answer.error[0].toUpperCase()}${answer.error.slice(1)}.`;
  throw response.status === 401 ? new WrongPin(sentence) : new Error(sentence);
}

/** Shows a form until `save` has succeeded or it is cancelled, and tells which. */
function ask(id, title, save, prepare = () => {}) {
  const dialog = element(id);
  const form = dialog.firstElementChild;
  const message = form.querySelector("p");
  form.reset();
  form.querySelector("h3").textContent = title;
  message.textContent = "";
  prepare(form.elements);
  form.elements.cancel.onclick = () => dialog.close("");
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.elements.save.disabled = true;
    try {
      await save(form.elements);
      dialog.close("saved");
    } catch (error) {
      message.textContent = error.message;
    }
    form.elements.save.disabled = false;
  };
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "saved")));
}

function unlock() {
  return ask("unlock", "Enter the box's PIN", async ({ pin }) => {
    const typed = pin.value.trim();
    pin.value = "";
    if (!/^[!-~]+$/.test(typed)) throw new Error("Wrong PIN.");
    await post("pin", {}, typed);
    localStorage.setItem("pin", typed);
  });
}

/** Asks for the PIN where this phone does not have it, or no longer has the right one. */
async function change(path, values = {}) {
  while (localStorage.getItem("pin") || (await unlock())) {
    try {
      return afterChange(await post(path, values, localStorage.getItem("pin")));
    } catch (error) {
      if (!(error instanceof WrongPin)) throw error;
      localStorage.removeItem("pin");
    }
  }
  throw new WrongPin("Nothing is saved without the PIN.");
}

/** Reads 9,1 as 9.1. In an amount that runs to thousands, 12,500 and 12.500 are 12500. */
function typedNumber(input, hasThousands = false) {
  let text = input.value.replace(/[\s']/g, "");
  const grouped = hasThousands && text.match(/^[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*([.,]\d{1,2})?$/);
  if (grouped) text = text.replace(/[.,](?=\d{3})/g, "");
  if (!/^\d*[.,]?\d+$/.test(text)) throw new Error(`"${input.value}" is not a number.`);
  return Number(text.replace(",", "."));
}

/** Sets what is typed, and leaves the rest. With `earlier`, it corrects that statement instead. */
function openSettings(earlier = null) {
  const field = shownField;
  const isCurrent = field.id === latest.field.id;
  const { length, m } = units({});
  const now = earlier?.values ?? { field: field.name, crop: field.crop, width_m: field.width_m, ...(isCurrent ? inForce() : {}) };
  const offersScope = !earlier && isCurrent && (field.id !== null || latest.counts.records > 0);
  const title = earlier ? "Correct this setting" : isCurrent ? "Set field, crop or header" : `Set for ${field.name}`;
  const save = (inputs) => {
    const values = {};
    for (const name of ["field", "crop"]) if (inputs[name].value.trim()) values[name] = inputs[name].value;
    if (inputs.width.value.trim()) values.width_m = typedNumber(inputs.width) * m;
    if (!Object.keys(values).length) throw new Error("Type a name, a crop or a width.");
    const scope = offersScope ? inputs.scope.value : isCurrent ? "onward" : "so-far";
    if (earlier) values.corrects = earlier.key;
    else if (scope !== "onward") Object.assign(values, { so_far: field.id ?? true, onward: scope === "whole" });
    return change("settings", values);
  };
  ask("settings", title, save, (inputs) => {
    inputs.field.placeholder = now.field ?? "";
    inputs.crop.placeholder = now.crop ?? "";
    inputs.width.placeholder = now.width_m ? widthText(now.width_m) : "";
    element("width-unit").textContent = length;
    Object.assign(element("settings").querySelector("fieldset"), { hidden: !offersScope, disabled: !offersScope });
    const options = (names) => names.map((value) => make("option", { value }));
    element("known-fields").replaceChildren(...options(latest.fields.map(({ name }) => name)));
    element("known-crops").replaceChildren(...options(latest.seat.crops));
  });
}

function inForce() {
  return Object.fromEntries(Object.entries(latest.seat.in_force).filter(([, value]) => value !== null));
}

function weightUnit() {
  return localStorage.getItem("weight-unit") ?? (usesUsUnits() ? "mass_lb" : "mass_kg");
}

function openWeight(load) {
  const save = ({ amount, unit, moisture }) => {
    const values = { key: load.key, [unit.value]: typedNumber(amount, unit.value !== "mass_t") };
    if (moisture.value.trim()) values.moisture_pct = typedNumber(moisture);
    localStorage.setItem("weight-unit", unit.value);
    return change("loads/weight", values);
  };
  ask("weight", `Weight of load ${load.ticket}`, save, ({ amount, unit, moisture }) => {
    unit.value = load.bushels ? "bushels" : load.mass_kg ? massUnit() : weightUnit();
    amount.value = load.bushels ?? (load.mass_kg ? +(load.mass_kg / MASS_UNITS[unit.value][0]).toFixed(unit.value === "mass_t" ? 3 : 1) : "");
    moisture.value = load.moisture_pct ?? "";
  });
}

function massUnit() {
  return weightUnit() === "bushels" ? "mass_lb" : weightUnit();
}

function massText(massKg) {
  const [kg, name] = MASS_UNITS[massUnit()];
  return `${number(massKg / kg, name === "t" ? 2 : 0)}\u00a0${name}`;
}

function button(text, onclick) {
  return make("button", { type: "button", onclick }, text);
}

function takeBack(key, what) {
  return button("Undo", () => ask("confirm", `Take back ${what}?`, () => change("withdraw", { key })));
}

function loadRow(load, canChange) {
  const sensed = latest.loads?.[load.key];
  const isWeighed = Boolean(load.mass_kg ?? load.bushels);
  const weight = load.bushels ? `${number(load.bushels, 1)} bu` : isWeighed && massText(load.mass_kg);
  const state = load.end === null ? "being cut" : weight || "not weighed";
  const started = load.start_s > FIRST_DATED_S && new Date(load.start_s * 1000);
  const about = [
    latest.fields.find((field) => field.id === sensed?.field)?.name,
    started && started.toLocaleString([], { weekday: "short", hour: "numeric", minute: "2-digit" }),
    load.moisture_pct && `${load.moisture_pct}% moisture`,
    sensed?.sensed_kg && `sensor\u00a0${massText(sensed.sensed_kg)}`,
    isWeighed && sensed && !sensed.is_used && "not used: check the weight and its unit",
  ];
  const buttons = [takeBack(load.key, `load ${load.ticket}`)];
  if (load.end !== null) buttons.unshift(button(isWeighed ? "Correct" : "Weigh", () => openWeight(load)));
  return keyed(load, row(`Load ${load.ticket}: ${state}`, about.filter(Boolean).join(" · "), canChange ? buttons : []));
}

function labellingRow(labelling, canChange) {
  const words = { field: "name", crop: "crop", width_m: "width" };
  const text = ([name, value]) => (value === null ? `${words[name]} as logged` : name === "width_m" ? widthText(value) : value);
  const title = Object.entries(labelling.values).map(text).join(", ");
  const [first, end] = [labelling.ranges[0][0], labelling.ranges.at(-1)[1]];
  const about = `From record ${number(first, 0)} ${end === null ? "on" : `to ${number(end - 1, 0)}`}`;
  const buttons = [button("Correct", () => openSettings(labelling)), takeBack(labelling.key, `"${title}"`)];
  return keyed(labelling, row(title, about, canChange ? buttons : []));
}

function keyed({ key }, made) {
  made.dataset.key = key;
  return made;
}

const openLoad = () => latest.seat.loads.find((load) => load.end === null);

/** `onChanged` is given the box's new account of the seat, and `onFailed` a sentence. */
export function connectSeat(onChanged, onFailed) {
  afterChange = onChanged;
  element("open-settings").onclick = () => openSettings();
  element("lock").onclick = () => {
    localStorage.removeItem("pin");
    element("lock").hidden = true;
  };
  element("mark-load").onclick = async ({ target }) => {
    target.disabled = true;
    await change(openLoad() ? "loads/end" : "loads/start").catch((error) => onFailed(error.message));
    // A jolt in the cab must not turn one tap into a start and an end.
    setTimeout(() => (target.disabled = false), 700);
  };
}

export function showSeat(status, field, isOnline) {
  const canChange = status.can_change && isOnline;
  element("controls").hidden = !canChange;
  element("lock").hidden = !localStorage.getItem("pin");
  if (!status.seat) return;
  [latest, shownField] = [status, field];
  const load = openLoad();
  setText(element("mark-load"), load ? `End load ${load.ticket}` : "Start load");
  element("mark-load").className = load ? "open" : "";
  fill("loads", status.seat.loads.map((each) => loadRow(each, canChange)).reverse());
  fill("labellings", status.seat.labellings.map((each) => labellingRow(each, canChange)).reverse());
}
