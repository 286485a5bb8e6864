// Text from users and files enters the page only as text nodes.
const $ = (id) => document.getElementById(id);
const form = $("form");
const chosen = () => location.hash.slice(1);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const badge = (state) => make("span", { className: `verdict ${state}` }, state);
const quiet = (text) => make("div", { className: "quiet" }, text);
const title = ({ command, inputs, output }) =>
  `${command} ${(output ?? inputs[0]).split("/").pop()}`;

async function ask(path, fields) {
  const body = fields && new URLSearchParams([...fields, ["_xsrf", setup.xsrf]]);
  const response = await fetch(`jobs/${path}`, body && { method: "POST", body });
  if (response.ok) return response.json();
  const json = response.headers.get("Content-Type")?.includes("json");
  throw new Error(json ? (await response.json()).error : await response.text());
}

function complain(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
  if (text) $("problem").scrollIntoView({ block: "nearest" });
}

async function act(button, path, fields = []) {
  button.disabled = true; // a double click must not make two jobs
  try {
    location.hash = (await ask(path, fields)).id;
    await refresh();
  } catch (error) {
    complain(error.message);
  }
  button.disabled = false;
}

function field(option) {
  const name = `set.${option.name}`;
  const words = option.name.replaceAll("_", " ");
  const help = quiet(option.help + (option.many ? " (separate values with spaces)" : ""));
  let label;
  if (option.kind === "bool") {
    const box = make("input", { name, type: "checkbox", value: "true", checked: option.default });
    label = make("label", { className: "check" }, box, ` ${words}`, help);
  } else if (option.choices.length && !option.many) {
    const choices = option.default === null ? ["", ...option.choices] : option.choices;
    const select = make("select", { name }, ...choices.map((one) => make("option", {}, one)));
    select.value = option.default ?? "";
    label = make("label", {}, words, select, help);
  } else {
    const placeholder = [option.default ?? []].flat().join(" ");
    label = make("label", {}, words, make("input", { name, placeholder }), help);
  }
  return Object.assign(label, { methods: option.methods });
}

function drawCommand() {
  const command = setup.commands[form.elements.command.value];
  $("about").textContent = command.about;
  $("reads").textContent = command.reads + (command.many ? "; one on each line" : "");
  form.elements.input.rows = command.many ? 2 : 1;
  form.elements.output.placeholder = command.writes;
  $("settings").replaceChildren(...command.options.map(field));
  showMethod();
}

function showMethod() {
  const method = form.elements["set.method"]?.value;
  for (const label of $("settings").children) {
    label.hidden = label.methods.length > 0 && !label.methods.includes(method);
    label.control.disabled = label.hidden; // so that it is not sent
  }
}

function drawList({ jobs }) {
  const rows = jobs.map((job) => {
    const link = make("a", { href: `#${job.id}` }, title(job.order));
    return make(
      "tr",
      { onclick: () => (location.hash = job.id), ariaCurrent: job.id === chosen() ? "true" : null },
      make("td", {}, link, quiet(new Date(job.submitted).toLocaleString())),
      make("td", {}, badge(job.state)),
    );
  });
  $("jobs").replaceChildren(...rows);
}

function subjectRow({ name, state, share, message }) {
  const result = state === "running" ? make("progress", { value: share }) : message;
  return make("tr", {}, ...[name, badge(state), result].map((cell) => make("td", {}, cell)));
}

function drawJob(job) {
  const { inputs, output, values } = job.order;
  const settings = Object.entries(values).map((pair) => pair.join(" ")).join(", ");
  const tally = Object.entries(job.tally);
  $("title").textContent = title(job.order);
  $("state").replaceChildren(badge(job.state));
  $("order").textContent = `${inputs.join(", ")} → ${output ?? "nothing"}\n${settings}`;
  $("cancel").hidden = $("share").hidden = job.ended;
  $("retry").hidden = !job.ended;
  $("report").hidden = !job.report;
  $("report").href = `jobs/${job.id}/report`;
  $("share").value = job.share;
  $("counts").replaceChildren(
    ...tally.map(([state, count]) =>
      make("div", { className: `figure ${state}` }, make("b", {}, count), state)),
  );
  $("notes").replaceChildren(...job.notes.map((note) => make("li", {}, note)));
  $("table").hidden = !tally.length;
  $("subjects").replaceChildren(...job.subjects.map(subjectRow));
  $("more").textContent = job.more ? `and ${job.more} more; search to find them` : "";
}

// Drawing only what has changed keeps the focus and any selected text.
const drawn = new Map();
function draw(how, data) {
  const text = JSON.stringify([chosen(), data]);
  if (drawn.get(how) !== text) how(data);
  drawn.set(how, text);
}

let latest = 0;
let settled = ""; // an ended job does not change, so it is not asked for again
async function refresh() {
  const turn = ++latest;
  const path = chosen() && `${encodeURIComponent(chosen())}?` +
    new URLSearchParams({ search: $("search").value });
  try {
    const [list, job] = await Promise.all([ask("list"), path && path !== settled && ask(path)]);
    if (turn !== latest) return;
    $("cluster").textContent = list.workers
      ? `${list.workers} worker${list.workers === 1 ? "" : "s"}`
      : "No workers now: jobs wait for one";
    draw(drawList, list);
    if (job) {
      draw(drawJob, job);
      settled = job.ended ? path : "";
    }
    $("job").hidden = !path;
  } catch (error) {
    $("cluster").textContent =
      error instanceof TypeError ? "The scheduler does not answer" : error.message;
  }
}

function navigate() {
  complain("");
  form.hidden = Boolean(chosen());
  $("job").hidden = true;
  $("search").value = "";
  return refresh();
}

const setup = await ask("form");
form.elements.command.append(...Object.keys(setup.commands).map((one) => make("option", {}, one)));
$("roots").textContent =
  `Paths must lie under ${setup.roots.join(" or ")}. Relative ones start at ${setup.roots[0]}.`;
form.elements.command.onchange = drawCommand;
$("settings").onchange = showMethod;
form.onsubmit = (event) => {
  event.preventDefault();
  const fields = new FormData(form);
  for (const box of form.querySelectorAll("[type=checkbox]:enabled")) {
    fields.set(box.name, box.checked); // a browser leaves out a box that is not ticked
  }
  act(form.querySelector("button"), "form", fields);
};
$("new").onclick = () => (location.hash = "");
for (const verb of ["cancel", "retry"]) $(verb).onclick = () => act($(verb), `${chosen()}/${verb}`);
$("search").oninput = refresh;
addEventListener("hashchange", navigate);
drawCommand();
await navigate();
(async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, 1000);
})();
