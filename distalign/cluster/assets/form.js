// The form for a new job. The scheduler checks it as it is filled in, and proposes an output.
import { byId, capitalised, element, fill, quiet } from "./dom.js";
import { pathField, pathFields } from "./paths.js";
import { latestOnly, post } from "./server.js";

const CHECK_AFTER_MS = 300;
const form = byId("form");
let setup;
let proposed = ""; // while the output is this, it follows the input

function field(name, title, help, control, tickBox = false) {
  const label = element("label", { htmlFor: `field-${name}` }, tickBox && [control, " "], title);
  const said = element("p.said", { role: "status" });
  const node = element("div.field.column", label, !tickBox && control, said, quiet(help));
  node.dataset.name = name;
  return node;
}

function setting(option, value) {
  const name = `set.${option.name}`;
  const own = { name, id: `field-${name}` };
  const listed = (values) =>
    [values ?? []]
      .flat()
      .map((one) => (/ /.test(one) && option.many ? `"${one}"` : one))
      .join(" ");
  let help = capitalised(option.help);
  let control;
  if (option.kind === "bool") {
    control = element("input", {
      ...own,
      type: "checkbox",
      value: "true",
      checked: value === true,
    });
  } else if (option.kind === "Path") {
    control = option.many
      ? pathFields(own, value ?? [""], "file")
      : pathField({ ...own, value: value ?? "" });
  } else if (option.choices.length && !option.many) {
    const choices = option.default === null ? ["", ...option.choices] : option.choices;
    control = element(
      "select",
      own,
      choices.map((choice) => element("option", choice)),
    );
    control.value = value ?? option.default ?? "";
  } else {
    control = element("input", {
      ...own,
      placeholder: listed(option.default),
      value: listed(value),
    });
    if (option.many) help += " (separate values with spaces)";
  }
  const node = field(name, option.label, help, control, option.kind === "bool");
  return Object.assign(node, { methods: option.methods });
}

function places({ command, inputs, output }) {
  const { about, reads, writes, many } = setup.commands[command];
  const names = Object.keys(setup.commands).map((name) => element("option", name));
  const choice = element("select", { name: "command", id: "field-command" }, names);
  choice.value = command;
  choice.onchange = () => {
    const given = new FormData(form).getAll("input");
    drawForm({ command: choice.value, inputs: given, values: {} });
    form.elements.command.focus();
  };
  const input = { name: "input", id: "field-input", required: true };
  const given = inputs.length ? inputs : [""];
  const paths = many ? pathFields(input, given, "input") : pathField({ ...input, value: given[0] });
  const written = pathField({ name: "output", id: "field-output", value: output ?? "" }, false);
  const kind = writes === "DIR" ? "A folder" : `A name such as ${writes}`;
  const { roots } = setup;
  return [
    field("command", "Command", capitalised(about), choice),
    field("input", "Input (required)", capitalised(reads), paths),
    field(
      "output",
      "Output (required)",
      `${kind}. One is proposed once there is an input.`,
      written,
    ),
    quiet(`Paths must lie under ${roots.join(" or ")}. Relative ones start at ${roots[0]}.`),
  ];
}

// Shows only the settings of the chosen method, and what Submit will do.
function adapt() {
  const method = form.elements["set.method"]?.value;
  const particular = [...byId("particular").lastChild.children];
  for (const node of particular) {
    node.hidden = !node.methods.includes(method);
    for (const control of node.querySelectorAll("[name]")) control.disabled = node.hidden;
  }
  byId("particular").hidden = particular.every((node) => node.hidden);
  const dry = form.elements["set.dry_run"]?.checked;
  form.elements.output.required = !dry;
  byId("submitting").firstElementChild.textContent = dry ? "Submit a dry run" : "Submit";
}

// Says each remark, and any error, beside its field. Gives the field with the error.
function say({ remarks = {}, error, field: wrong }) {
  let blamed = null;
  for (const node of form.querySelectorAll(".field")) {
    const isWrong = node.dataset.name === wrong;
    const said = node.querySelector(".said");
    said.textContent = isWrong ? error : (remarks[node.dataset.name] ?? "");
    said.classList.toggle("problem", isWrong);
    node.querySelector("[name]").ariaInvalid = isWrong;
    if (isWrong) blamed = node;
  }
  byId("refused").textContent = "";
  return blamed;
}

const askCheck = latestOnly(() => post("check", new FormData(form)).catch(() => null));

async function check() {
  if (!new FormData(form).getAll("input").some(Boolean)) return say({});
  const answer = await askCheck();
  if (!answer) return;
  const { output } = form.elements;
  const follows = output.value === proposed || !output.value;
  if (follows && output !== document.activeElement && output.value !== answer.output) {
    output.value = proposed = answer.output;
    return check();
  }
  say(answer);
}

async function submit() {
  const button = byId("submitting").firstElementChild;
  button.disabled = true; // a double click must not make two jobs
  try {
    if (form.elements.output.value === proposed) await check();
    location.hash = (await post("form", new FormData(form))).id;
  } catch (error) {
    const blamed = say({ error: error.message, field: error.field });
    byId("refused").textContent = `Not submitted: ${error.message}`;
    if (blamed?.closest("details")) byId("particular").open = true;
    blamed?.querySelector("[name]").focus();
  }
  button.disabled = false;
}

// Draws the form, filled in with an order.
export function drawForm(order = { command: "stack", inputs: [], values: {} }) {
  const fields = setup.commands[order.command].options.map((option) =>
    setting(option, order.values[option.name]),
  );
  proposed = "";
  fill(byId("places"), places(order));
  fill(
    byId("settings"),
    fields.filter((node) => !node.methods.length),
  );
  fill(
    byId("particular").lastChild,
    fields.filter((node) => node.methods.length),
  );
  byId("settings").hidden = !byId("settings").hasChildNodes();
  adapt();
  check();
}

export function setUpForm(described) {
  setup = described;
  let timer;
  form.oninput = () => {
    adapt();
    clearTimeout(timer);
    timer = setTimeout(check, CHECK_AFTER_MS);
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    clearTimeout(timer);
    submit();
  };
  drawForm();
}
