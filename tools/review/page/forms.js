// The forms for a field's settings, name, crop and header. A value that was typed stays in its box,
// marked, until the server has taken it.

import {$, element} from "./panels.js";

const NUMBERS = {width_m: "Header", min_yield_kg_ha: "Lowest yield", max_yield_kg_ha: "Highest yield"};

const inputs = () => [...document.querySelectorAll("#settings input, #stated input")];
const keyOf = (input) => [input.form.id, input.name, input.dataset.of].join("/");
const stateOf = (input) => input.type === "checkbox" ? input.checked : input.value;
const stateName = (input) => input.type === "checkbox" ? "checked" : "value";
const inUnit = (metric, {size}) => metric === null ? "" : String(Number((metric / size).toFixed(2)));
const shown = new WeakMap();  // Each input's state according to the server.

const typedInputs = () => inputs().filter((input) => shown.has(input) && (input.validity.badInput || stateOf(input) !== shown.get(input)));
export const hasTyped = () => typedInputs().length > 0;

export function markTyped() {
  const typed = typedInputs();
  for (const input of inputs()) input.classList.toggle("typed", typed.includes(input));
}

/** Returns what was typed as the body of an `apply` request, and as `sent` for `showForms`. */
export function typedChanges() {
  const body = {settings: {}}, sent = new Map();
  for (const input of typedInputs()) {
    const {name, value, checked, type, dataset: {of, size = 1}} = input, isSetting = input.form.id === "settings";
    if (input.validity.badInput) throw new Error(`${input.ariaLabel} is not a number.`);
    const given = type === "checkbox" ? checked !== (name === "skip") : type === "text" ? value : value === "" ? null : value * size;
    if (of !== undefined) (body.settings[name] ??= {})[of] = given;
    else (isSetting ? body.settings : body)[name] = given;
    sent.set(keyOf(input), stateOf(input));
  }
  return {body, sent};
}

/** Shows the field's values. What was typed stays if `keepTyped`, unless it is just what was `sent`. */
export function showForms(field, keepTyped, sent = new Map()) {
  const typed = new Map((keepTyped ? typedInputs() : []).map((input) => [keyOf(input), stateOf(input)]));
  const focused = inputs().includes(document.activeElement) && keyOf(document.activeElement);
  showSettings(field);
  showStated(field);
  for (const input of inputs()) {
    const key = keyOf(input);
    shown.set(input, stateOf(input));
    if (typed.has(key) && typed.get(key) !== sent.get(key)) input[stateName(input)] = typed.get(key);
    if (key === focused) input.focus({preventScroll: true});
  }
  markTyped();
}

function input(properties, dataset) {
  const made = element("input", properties);
  Object.assign(made.dataset, dataset);
  return made;
}

function showSettings({machines, settings, applied, steps, length_unit, yield_unit}) {
  const cell = (name, machine, digits) => element("td", {}, input({
    type: "number", step: "any", name, ariaLabel: `${name === "gain" ? "Gain" : "Delay"} of ${machine}`,
    value: settings[name][machine] ?? settings[name][""] ?? "", placeholder: applied[name][machine]?.toFixed(digits) ?? "",
  }, {of: machine}));
  $("settings").querySelector("tbody").replaceChildren(...machines.map((machine) =>
    element("tr", {}, element("th", {}, machine), cell("delay_s", machine, 1), cell("gain", machine, 2))));
  $("numbers").replaceChildren(...Object.entries(NUMBERS).filter(([name]) => settings[name] !== null).map(([name, title]) => {
    const unit = name === "width_m" ? length_unit : yield_unit;
    const box = input({type: "number", step: "any", name, ariaLabel: title, value: inUnit(settings[name], unit)}, {size: unit.size});
    return element("label", {className: "row"}, `${title}, ${unit.name}`, box);
  }));
  $("steps").replaceChildren(...Object.entries(steps).map(([step, title]) =>
    element("label", {title}, input({type: "checkbox", name: "skip", value: step, checked: !settings.skip.includes(step)}, {of: step}), step)));
  $("fill-gaps").checked = settings.fill_gaps;
  $("settings").hidden = settings.protocol !== "auto";
}

function showStated({stated, crops, joins, length_unit, logged_width_m}) {
  const {name, crop, width_m: width} = $("stated").elements, {other} = $("join").elements, chosen = other.value;
  name.value = stated.name;
  crop.value = stated.crop ?? "";
  Object.assign(width, {value: inUnit(stated.width_m, length_unit), placeholder: inUnit(logged_width_m, length_unit), ariaLabel: "Header"});
  width.dataset.size = length_unit.size;
  $("length-unit").textContent = length_unit.name;
  $("crops").replaceChildren(...crops.map((each) => new Option(each)));
  other.replaceChildren(new Option("Another field…", ""), ...joins.map(([title, folder]) => new Option(title, folder, false, folder === chosen)));
  $("join").hidden = !joins.length;
}
